package image

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/engine"
	"github.com/devload/devload/internal/receiver"
)

// classic gets layers out of an engine that keeps them only unpacked. Saving
// packs every layer; a push packs only those that the receiver says it lacks.
type classic struct {
	set    *Set
	docker *engine.Engine
	stored engine.Image

	mu    sync.Mutex
	saved *Variant
}

func (s *Set) classicVariant(docker *engine.Engine, stored engine.Image) *Variant {
	source := &classic{set: s, docker: docker, stored: stored}
	return &Variant{ID: stored.ID, Platform: stored.Platform, DiffIDs: stored.DiffIDs, fetch: source.fetch}
}

func (c *classic) fetch(ctx context.Context, wanted []int) (*Content, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// For a whole image, saving is the faster way, since it compresses nothing.
	if c.saved == nil && !slices.Contains(wanted, 0) && c.docker.OnThisMachine() && len(c.stored.Tags) > 0 {
		// An engine in a VM cannot reach this machine's loopback, so a failed push is no error.
		if content, err := c.push(ctx, wanted); err == nil {
			return content, nil
		}
	}
	if c.saved == nil {
		variants, err := c.set.savedVariants(ctx, c.docker, c.stored.ID)
		if err != nil {
			return nil, err
		}
		if variants[0].ID != c.stored.ID {
			return nil, fmt.Errorf("the engine exported image %s in place of %s; run `docker save` yourself and load that file", variants[0].ID, c.stored.ID)
		}
		c.saved = variants[0]
	}
	return c.saved.Fetch(ctx, wanted)
}

// push first claims to have every layer. The engine then uploads only those that
// it has never pushed or pulled, which after an edit are the wanted ones. Its
// manifest tells the digests of the rest, to ask for in a second push.
func (c *classic) push(ctx context.Context, wanted []int) (*Content, error) {
	registry, err := receiver.Listen(ctx)
	if err != nil {
		return nil, err
	}
	c.set.onClose(registry)
	defer registry.Stop()
	registry.Want(c.stored.ID)
	for range 2 {
		if err := c.docker.PushAs(ctx, c.stored.ID, registry.Name()); err != nil {
			return nil, err
		}
		manifest, err := registry.Manifest()
		if err != nil {
			return nil, err
		}
		if manifest.Config.Digest != c.stored.ID || len(manifest.Layers) != len(c.stored.DiffIDs) {
			return nil, errors.New("the engine pushed another image")
		}
		blobs := sections(registry.Blobs())
		layers, lacking := standIns(c.stored.DiffIDs), []digest.Digest{}
		for _, position := range wanted {
			pushed := manifest.Layers[position].Digest
			if blobs[pushed] == nil {
				lacking = append(lacking, pushed)
				continue
			}
			layer := &layers[position]
			layer.Digest, layer.Size, layer.MediaType = pushed, blobs[pushed].Size(), sniff(blobs[pushed]).layerType()
		}
		if len(lacking) == 0 {
			_, config, err := readDocument[imageConfig](ctx, blobs, manifest.Config)
			if err != nil {
				return nil, err
			}
			return newContent(config, layers, blobs)
		}
		registry.Want(lacking...)
	}
	return nil, errors.New("the engine did not push the wanted layers")
}
