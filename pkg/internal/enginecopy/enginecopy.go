// Package enginecopy leaves an image in the user's engine, for a program that looks for it there.
package enginecopy

import (
	"context"
	"io"
	"runtime"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/docker"
	"github.com/devload/devload/pkg/image"
)

// Put copies the image's first platform, with wasm packaged as a container image.
func Put(ctx context.Context, users *engine.Engine, source *image.Image) (err error) {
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
	// An import names an image by its Ref alone, and here that is to be its own name.
	wanted := store.Wanted{Ref: string(source.Name)}
	batch := store.Batch{Images: []store.Image{{Wanted: wanted, Manifest: content.Manifest, Config: content.Config}}}
	for position, layer := range content.Layers {
		write := func(to io.Writer) error { return content.Copy(ctx, to, position) }
		batch.Layers = append(batch.Layers, ociarchive.Layer{Digest: layer.Digest, Size: layer.Size, Copy: write})
	}
	return docker.OfEngine(users).Import(ctx, batch)
}
