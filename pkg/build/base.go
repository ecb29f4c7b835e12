package build

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/pkg/image"
)

// base is an open base image. The zero value is scratch.
type base struct{ set *image.Set }

func isScratch(from string) bool { return from == "" || from == "scratch" }

// baseNeeds returns the needs of a builder that opens its base image itself.
func baseNeeds(from string) []Need {
	if isScratch(from) {
		return nil
	}
	return []Need{{Name: strings.TrimPrefix(from, image.EnginePrefix)}}
}

// openBase takes the base from this run's builds, if it is one of them.
func openBase(ctx context.Context, from string, request Request) (base, error) {
	if isScratch(from) {
		return base{}, nil
	}
	built, isBuilt := request.Built[baseNeeds(from)[0].Name]
	if isBuilt {
		from = built.Source.From
	}
	options := request.Options.Sources
	options.Platforms = request.platforms
	set, err := image.Open(ctx, options, image.Source{From: from, As: "base"})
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

// cachedBase is a base image for one platform, whose layers are in the cache.
type cachedBase struct {
	Config ocispec.Image        `json:"config"`
	Layers []ocispec.Descriptor `json:"layers"`
}

// forPlatform copies the base into the cache once, so that a build can still be loaded after its base is removed.
func (b base) forPlatform(ctx context.Context, store cache.Cache, platform ocispec.Platform) (cachedBase, error) {
	if b.set == nil {
		return cachedBase{Config: ocispec.Image{Platform: platform}}, nil
	}
	variant, err := b.set.Images[0].For(platform)
	if err != nil {
		return cachedBase{}, fmt.Errorf("use its base: %w", err)
	}
	if earlier, isWhole := recallBase(store, variant.ID); isWhole {
		return earlier, nil
	}
	copied, err := copyBase(ctx, store, variant)
	if err != nil {
		return cachedBase{}, fmt.Errorf("read its base: %w", err)
	}
	note, err := json.Marshal(copied)
	if err != nil {
		return cachedBase{}, err
	}
	return copied, store.Remember(variant.ID, note)
}

// recallBase finds a base that an earlier build has copied, unless a trim has removed some of it since.
func recallBase(store cache.Cache, id digest.Digest) (earlier cachedBase, isWhole bool) {
	if err := json.Unmarshal(store.Recall(id), &earlier); err != nil {
		return cachedBase{}, false
	}
	for _, layer := range earlier.Layers {
		if !store.Keep(layer) {
			return cachedBase{}, false
		}
	}
	return earlier, true
}

func copyBase(ctx context.Context, store cache.Cache, variant *image.Variant) (cachedBase, error) {
	content, err := variant.FetchAll(ctx)
	if err != nil {
		return cachedBase{}, err
	}
	var copied cachedBase
	for position, layer := range content.Layers {
		layer.MediaType = ociarchive.OCILayerType(layer.MediaType)
		if !store.Keep(layer) {
			layer, err = store.Put(layer.MediaType, func(to io.Writer) error { return content.Copy(ctx, to, position) })
			if err != nil {
				return cachedBase{}, err
			}
		}
		copied.Layers = append(copied.Layers, layer)
	}
	err = json.Unmarshal(content.Config, &copied.Config)
	return copied, err
}

// hasAll reports whether the base has an image for each of the platforms.
func (b base) hasAll(platforms []ocispec.Platform) bool {
	for _, platform := range platforms {
		if _, err := b.set.Images[0].For(platform); err != nil {
			return false
		}
	}
	return true
}
