package image

import (
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/driver/pulled"
)

// remoteImage is an open image of a registry.
type remoteImage struct {
	source *pulled.Image
	image  *Image
}

// FillCache starts to fetch all layers that the registry:// sources have for Options.Platforms, so that
// Options.Offline works later. The images can be read meanwhile. The caller must call wait before Close.
func (s *Set) FillCache(ctx context.Context) (wait func() error) {
	var group errgroup.Group
	if s.options.Platforms == nil {
		return group.Wait
	}
	s.isFilling.Store(true)
	turns := make(chan struct{}, openAtOnce)
	for _, remote := range s.remotes {
		group.Go(func() error {
			turns <- struct{}{}
			defer func() { <-turns }()
			if err := remote.fill(ctx, s.options.Platforms()); err != nil {
				return fmt.Errorf("%s is not in the cache for an offline load: %w", remote.source.Name(), err)
			}
			return nil
		})
	}
	return group.Wait
}

// fill leaves the tag with its earlier answer until the image is whole.
func (r remoteImage) fill(ctx context.Context, platforms []ocispec.Platform) error {
	var layers []ocispec.Descriptor
	needed := r.image.forEach(platforms)
	for _, variant := range needed {
		content, err := variant.Fetch(ctx, nil)
		if err != nil {
			return err
		}
		layers = append(layers, content.Layers...)
	}
	if len(needed) == 0 {
		return nil
	}
	if err := r.source.Fill(ctx, layers); err != nil {
		return err
	}
	r.source.Remember()
	return nil
}

// forEach returns the variants with layers that nodes of these platforms would take.
func (i *Image) forEach(platforms []ocispec.Platform) (variants []*Variant) {
	candidates := []*Variant{i.Wasm()}
	for _, platform := range platforms {
		candidates = append(candidates, i.closestTo(platform))
	}
	for _, variant := range candidates {
		if variant != nil && variant.fetch != nil && !slices.Contains(variants, variant) {
			variants = append(variants, variant)
		}
	}
	return variants
}
