package loaders

import (
	"context"
	"io"
	"runtime"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/internal/driver/ociarchive"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// ordinary returns an image's variants, with wasm packaged as an ordinary image.
func ordinary(ctx context.Context, source *image.Image) (variants []*image.Variant, err error) {
	for _, variant := range source.Variants {
		if variant.Wasm != nil {
			if variant, err = variant.Wasm.Package(ctx, image.WasmImage, ocispec.Platform{Architecture: runtime.GOARCH}); err != nil {
				return nil, err
			}
		}
		variants = append(variants, variant)
	}
	return variants, nil
}

// Push sends an image to the registry that its name has. No cluster takes part, so no pull is proved.
// Of the options, only CA and PlainHTTP apply.
func Push(ctx context.Context, source *image.Image, options Registry) error {
	variants, err := ordinary(ctx, source)
	if err != nil {
		return err
	}
	p := &push{loader: &Loader{options: Options{Registry: options}}, report: &ImageReport{}}
	for _, variant := range variants {
		p.targets = append(p.targets, target{item: &item{variant: variant}})
	}
	host := hostOf(source.Name)
	return p.run(ctx, &detect.Registry{Push: host, Pull: host}, source)
}

// ToEngine puts an image's first platform into the user's engine.
func ToEngine(ctx context.Context, source *image.Image) error {
	variants, err := ordinary(ctx, source)
	if err != nil {
		return err
	}
	content, err := variants[0].FetchAll(ctx)
	if err != nil {
		return err
	}
	docker, err := engine.Connect(ctx)
	if err != nil {
		return err
	}
	defer docker.Close()
	archive := ociarchive.Archive{Images: []ociarchive.Image{{Name: string(source.Name), Manifest: content.Manifest, Config: content.Config}}}
	for position, layer := range content.Layers {
		archive.Layers = append(archive.Layers, ociarchive.Layer{
			Digest: layer.Digest, Size: layer.Size, Copy: func(to io.Writer) error { return content.Copy(ctx, to, position) },
		})
	}
	return (&noderuntime.Engine{Driver: noderuntime.EngineAPI{Engine: docker}}).Import(ctx, archive)
}
