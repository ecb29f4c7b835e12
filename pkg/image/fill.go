package image

import (
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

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
		if remote.source == nil {
			continue // An image from the engine never enters the cache.
		}
		group.Go(func() error {
			turns <- struct{}{}
			defer func() { <-turns }()
			if err := remote.fill(ctx, s.platforms()); err != nil {
				return fmt.Errorf("%s is not in the cache for an offline load: %w", remote.name.Short(), err)
			}
			return nil
		})
	}
	return group.Wait
}

// fill fetches the layers. Offline, the tag keeps referring to the earlier image until all of them have arrived.
func (r *remoteImage) fill(ctx context.Context, platforms []ocispec.Platform) error {
	layers, hasAny, err := r.layersFor(ctx, platforms)
	if err != nil || !hasAny {
		return err
	}
	if err := r.source.Fill(ctx, layers); err != nil {
		return err
	}
	r.source.Remember()
	return nil
}

// layersFor lists the layers that nodes of these platforms would take. hasAny is false if they would take no variant.
func (r *remoteImage) layersFor(
	ctx context.Context, platforms []ocispec.Platform,
) (layers []ocispec.Descriptor, hasAny bool, _ error) {
	needed := r.image().variantsFor(platforms)
	for _, variant := range needed {
		content, err := variant.Fetch(ctx, nil)
		if err != nil {
			return nil, false, err
		}
		layers = append(layers, content.Layers...)
	}
	return layers, len(needed) > 0, nil
}

func (r *remoteImage) image() *Image { return &Image{Name: r.name, Variants: r.variants} }

// variantsFor returns the variants with layers that nodes of these platforms would take.
func (i *Image) variantsFor(platforms []ocispec.Platform) (variants []*Variant) {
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
