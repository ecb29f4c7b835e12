package publish

import (
	"context"
	"runtime"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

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
