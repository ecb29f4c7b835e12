package image

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/format/ociarchive"
)

// patchBuild is an image whose patch layer is in the cache. Its lower layers belong to a whole build in the engine.
type patchBuild struct {
	set    *Set
	cached *Content
	baseID digest.Digest

	mu   sync.Mutex
	base *Variant // It is opened only when needed, since the nodes usually have its layers.
}

// joinWithBase makes a patch build in the cache read its lower layers from the engine. It leaves other builds alone.
func (s *Set) joinWithBase(ctx context.Context, variant *Variant) error {
	if variant.Wasm != nil {
		return nil
	}
	cached, err := variant.Fetch(ctx, nil)
	if err != nil {
		return err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(cached.Manifest, &manifest); err != nil {
		return err
	}
	if base := manifest.Annotations[cache.BaseAnnotation]; base != "" && len(cached.Layers) > 0 {
		variant.Holder = digest.Digest(base)
		variant.fetch = (&patchBuild{set: s, cached: cached, baseID: variant.Holder}).fetch
	}
	return nil
}

func (p *patchBuild) fetch(ctx context.Context, wanted []int) (*Content, error) {
	layers := slices.Clone(p.cached.Layers)
	top := len(layers) - 1
	if slices.Contains(wanted, top) {
		if err := checkPresent(ctx, p.cached.blobs, layers[top]); err != nil {
			return nil, err
		}
	}
	lower := slices.DeleteFunc(slices.Clone(wanted), func(position int) bool { return position == top })
	if len(lower) == 0 {
		return newContent(p.cached.Config, layers, p.cached.blobs)
	}
	base, err := p.openBase(ctx)
	if err != nil {
		return nil, err
	}
	below, err := base.Fetch(ctx, lower)
	if err != nil {
		return nil, err
	}
	for position, layer := range below.Layers {
		layer.MediaType = ociarchive.OCILayerType(layer.MediaType)
		layers[position] = layer
	}
	return newContent(p.cached.Config, layers, twoStores{layers[top].Digest, p.cached.blobs, below.blobs})
}

func (p *patchBuild) openBase(ctx context.Context) (*Variant, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.base != nil {
		return p.base, nil
	}
	local, err := p.set.engine()
	if err != nil {
		return nil, err
	}
	errGone := problem.ImageNotFound.Errorf("the image is a patch build on a whole build " +
		"that the engine does not have; run `devload build` again")
	docker, isDocker := local.(*engine.Engine)
	if !isDocker {
		return nil, errGone
	}
	stored, variants, err := p.set.fromDocker(ctx, docker, p.baseID.String())
	switch {
	case problem.CodeOf(err) == problem.ImageNotFound:
		return nil, errGone
	case err != nil:
		return nil, err
	case len(variants[0].DiffIDs) != len(p.cached.Layers)-1:
		return nil, errGone
	}
	p.base = variants[0]
	if stored.Store == engine.ClassicStore {
		// Dropping the tags makes classic save the image instead of pushing it.
		// A push would tag the image again, which would make it look like a newer build.
		stored.Tags = nil
		p.base = p.set.classicVariant(docker, stored)
	}
	return p.base, nil
}

// twoStores reads blob from own, and every other blob from others.
type twoStores struct {
	blob        digest.Digest
	own, others blobStore
}

func (t twoStores) holding(blob digest.Digest) blobStore {
	if blob == t.blob {
		return t.own
	}
	return t.others
}

func (t twoStores) Size(ctx context.Context, blob digest.Digest) (int64, error) {
	return t.holding(blob).Size(ctx, blob)
}

func (t twoStores) Open(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	return t.holding(blob.Digest).Open(ctx, blob)
}
