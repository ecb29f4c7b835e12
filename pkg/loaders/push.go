package loaders

import (
	"context"
	"runtime"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/internal/upload"
)

// Push sends an image to the registry that its name has, where another tool such as skaffold will look for it.
// No cluster takes part, so no pull is proved. Of the options, only CA and PlainHTTP apply.
func Push(ctx context.Context, source *image.Image, options Registry) error {
	variants, err := containerVariants(ctx, source)
	if err != nil {
		return err
	}
	_, err = upload.Request{
		Repository: source.Name.Repository(),
		Tags:       tagsOf(source),
		Variants:   distinctVariants(variants),
		Options:    options.clientOptions(),
	}.Run(ctx)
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
