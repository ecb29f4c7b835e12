package image

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/pkg/image/internal/receiver"
)

// classic gets layers out of Docker's classic image store, which keeps them only unpacked.
// `docker save` packs every layer, while a push packs only the layers that the receiver says it lacks.
type classic struct {
	set    *Set
	docker *engine.Engine
	stored engine.Image

	mu     sync.Mutex
	saved  *Variant
	pushed *ocispec.Manifest
	blobs  sections // The blobs that have been pushed so far.
}

func (s *Set) classicVariant(docker *engine.Engine, stored engine.Image) *Variant {
	source := &classic{set: s, docker: docker, stored: stored}
	return &Variant{
		ID:           stored.ID,
		Platform:     stored.Platform,
		DiffIDs:      stored.DiffIDs,
		UnpackedSize: stored.Size,
		fetch:        source.fetch,
	}
}

func (c *classic) fetch(ctx context.Context, wanted []int) (*Content, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// For a whole image, saving is the faster way, since it compresses nothing.
	worthPushing := !slices.Contains(wanted, 0) || c.holds(wanted)
	if c.saved == nil && worthPushing && len(c.stored.Tags) > 0 && c.docker.MayReachLoopback(ctx) {
		// A failed push is no error, since a rootless engine cannot reach this process's loopback.
		if content, err := c.fetchByPush(ctx, wanted); err == nil {
			return content, nil
		}
	}
	if c.saved == nil {
		variants, err := c.set.savedVariants(ctx, c.docker, c.stored.ID)
		if err != nil {
			return nil, err
		}
		if variants[0].ID != c.stored.ID {
			return nil, fmt.Errorf("the engine exported image %s in place of %s; "+
				"run `docker save` yourself and load that file", variants[0].ID, c.stored.ID)
		}
		c.saved = variants[0]
	}
	return c.saved.Fetch(ctx, wanted)
}

// holds reports whether earlier pushes have brought the layers at these positions.
func (c *classic) holds(wanted []int) bool {
	if c.pushed == nil {
		return false
	}
	for _, position := range wanted {
		if c.blobs[c.pushed.Layers[position].Digest] == nil {
			return false
		}
	}
	return true
}

// fetchByPush first claims to have every layer. The engine then uploads only the layers that it has never pushed or
// pulled, which after an edit are the wanted ones.
// The pushed manifest lists the digests of the other layers, so a second push can ask for them.
func (c *classic) fetchByPush(ctx context.Context, wanted []int) (*Content, error) {
	for pushes := 0; !c.holds(wanted); pushes++ {
		if pushes == 2 {
			return nil, errors.New("the engine did not push the wanted layers")
		}
		if err := c.push(ctx, wanted); err != nil {
			return nil, err
		}
	}
	layers := slices.Clone(c.pushed.Layers)
	for position, layer := range layers {
		layers[position] = ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayerGzip, Digest: layer.Digest}
		if blob := c.blobs[layer.Digest]; blob != nil {
			layers[position].Size = blob.Size()
			layers[position].MediaType = ociarchive.Sniff(blob).LayerType()
		}
	}
	_, config, err := readDocument[imageConfig](ctx, c.blobs, c.pushed.Config)
	if err != nil {
		return nil, err
	}
	return newContent(config, layers, c.blobs)
}

func (c *classic) push(ctx context.Context, wanted []int) error {
	registry, err := receiver.Listen(ctx)
	if err != nil {
		return err
	}
	c.set.onClose(registry)
	defer registry.Stop()
	registry.Want(c.stored.ID)
	for _, position := range wanted {
		if c.pushed != nil && !c.holds([]int{position}) {
			registry.Want(c.pushed.Layers[position].Digest)
		}
	}
	if err := c.docker.PushAs(ctx, c.stored.ID, registry.Name()); err != nil {
		return err
	}
	manifest, err := registry.Manifest()
	if err != nil {
		return err
	}
	if manifest.Config.Digest != c.stored.ID || len(manifest.Layers) != len(c.stored.DiffIDs) {
		return errors.New("the engine pushed another image")
	}
	blobs := sections(registry.Blobs()) // A new map, since earlier contents still read the old one.
	maps.Copy(blobs, c.blobs)
	c.pushed = &manifest
	c.blobs = blobs
	return nil
}
