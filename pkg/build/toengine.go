package build

import (
	"context"
	"io"
	"runtime"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/docker"
	"github.com/devload/devload/pkg/image"
)

// ToEngine copies a build's first platform into the user's engine, under the source's name, with wasm packaged as a
// container image. It does nothing for a build that is there already.
// The options must have Clients, as a Request's options do.
func ToEngine(ctx context.Context, built image.Source, options Options) error {
	if built.Kind() == image.EngineSource {
		return nil
	}
	users, err := options.Clients.Engine(ctx)
	if err != nil {
		return err
	}
	opened, err := image.Open(ctx, options.Sources, built)
	if err != nil {
		return err
	}
	defer opened.Close()
	source := opened.Images[0]
	variant := source.Variants[0]
	if variant.Wasm != nil {
		variant, err = variant.Wasm.Package(ctx, image.WasmImage, ocispec.Platform{Architecture: runtime.GOARCH})
		if err != nil {
			return err
		}
	}
	content, err := variant.FetchAll(ctx)
	if err != nil {
		return err
	}
	// An import names an image by its Ref alone, so Ref gets the image's own name.
	wanted := store.Wanted{Ref: string(source.Name)}
	batch := store.Batch{Images: []store.Image{{Wanted: wanted, Manifest: content.Manifest, Config: content.Config}}}
	for position, layer := range content.Layers {
		write := func(to io.Writer) error { return content.Copy(ctx, to, position) }
		batch.Layers = append(batch.Layers, ociarchive.Layer{Digest: layer.Digest, Size: layer.Size, Copy: write})
	}
	return docker.OfEngine(users).Import(ctx, batch)
}
