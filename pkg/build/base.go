package build

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/internal/driver/ociarchive"
	"github.com/devload/devload/pkg/image"
)

// base is an open base image, or with none, scratch.
type base struct{ set *image.Set }

func openBase(ctx context.Context, source string, options image.Options, platforms []ocispec.Platform) (base, error) {
	if source == "" || source == "scratch" {
		return base{}, nil
	}
	options.Platforms = func() []ocispec.Platform { return platforms }
	set, err := image.Open(ctx, options, image.Source{From: source, As: "base"})
	if err != nil {
		return base{}, fmt.Errorf("open its base: %w", err)
	}
	return base{set}, nil
}

func (b base) close() {
	if b.set != nil {
		b.set.Close()
	}
}

// cachedBase is what the cache remembers of a base whose layers it holds.
type cachedBase struct {
	Config ocispec.Image        `json:"config"`
	Layers []ocispec.Descriptor `json:"layers"`
}

// forPlatform copies the base into the cache once, so that a build stays whole whatever becomes of its base.
func (b base) forPlatform(ctx context.Context, store cache.Cache, platform ocispec.Platform) (ocispec.Image, []ocispec.Descriptor, error) {
	if b.set == nil {
		return ocispec.Image{Platform: platform}, nil, nil
	}
	var known cachedBase
	variant, err := b.set.Images[0].For(platform)
	if err != nil {
		return known.Config, nil, fmt.Errorf("use its base: %w", err)
	}
	if json.Unmarshal(store.Recall(variant.ID), &known) == nil && !slices.ContainsFunc(known.Layers, func(l ocispec.Descriptor) bool { return !store.Keep(l) }) {
		return known.Config, known.Layers, nil
	}
	if known, err = copyBase(ctx, store, variant); err != nil {
		return known.Config, nil, fmt.Errorf("read its base: %w", err)
	}
	fact, err := json.Marshal(known)
	if err == nil {
		err = store.Remember(variant.ID, fact)
	}
	return known.Config, known.Layers, err
}

func copyBase(ctx context.Context, store cache.Cache, variant *image.Variant) (copied cachedBase, _ error) {
	content, err := variant.FetchAll(ctx)
	if err != nil {
		return copied, err
	}
	for position, layer := range content.Layers {
		layer.MediaType = ociarchive.OCILayerType(layer.MediaType)
		if !store.Keep(layer) {
			layer, err = store.Put(layer.MediaType, func(to io.Writer) error { return content.Copy(ctx, to, position) })
		}
		if err != nil {
			return copied, err
		}
		copied.Layers = append(copied.Layers, layer)
	}
	err = json.Unmarshal(content.Config, &copied.Config)
	return copied, err
}
