package publish

import (
	"context"
	"io"
	"runtime"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/docker"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/ociarchive"
	"github.com/devload/devload/internal/driver/store"
	"github.com/devload/devload/pkg/image"
)

// This file leaves an image where another tool, such as skaffold, will look for it. No cluster takes part.

// Push sends an image to the registry that its name has. Of the options, only CA and PlainHTTP apply.
func Push(ctx context.Context, source *image.Image, options Registry) error {
	variants, err := containerVariants(ctx, source)
	if err != nil {
		return err
	}
	_, err = upload{
		repository: source.Name.Repository(),
		tags:       tagsOf(source),
		variants:   distinctVariants(variants),
		options:    options.clientOptions(),
	}.run(ctx)
	return err
}

// ToEngine puts an image's first platform into the user's engine.
func ToEngine(ctx context.Context, users *engine.Engine, source *image.Image) error {
	variants, err := containerVariants(ctx, source)
	if err != nil {
		return err
	}
	content, err := variants[0].FetchAll(ctx)
	if err != nil {
		return err
	}
	// An import names an image by its Ref alone, and here that is to be its own name.
	wanted := store.Wanted{Ref: string(source.Name)}
	batch := store.Batch{Images: []store.Image{{Wanted: wanted, Manifest: content.Manifest, Config: content.Config}}}
	for position, layer := range content.Layers {
		write := func(to io.Writer) error { return content.Copy(ctx, to, position) }
		batch.Layers = append(batch.Layers, ociarchive.Layer{Digest: layer.Digest, Size: layer.Size, Copy: write})
	}
	return docker.OfEngine(users).Import(ctx, batch)
}

// containerVariants returns an image's variants, with wasm packaged as a container image.
func containerVariants(ctx context.Context, source *image.Image) ([]*image.Variant, error) {
	var variants []*image.Variant
	for _, variant := range source.Variants {
		if variant.Wasm == nil {
			variants = append(variants, variant)
			continue
		}
		packaged, err := variant.Wasm.Package(ctx, image.WasmImage, ocispec.Platform{Architecture: runtime.GOARCH})
		if err != nil {
			return nil, err
		}
		variants = append(variants, packaged)
	}
	return variants, nil
}
