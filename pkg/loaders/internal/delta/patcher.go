package delta

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/pkg/image"
)

// Patcher makes the patches for one image, each once for all nodes. It is for one goroutine.
type Patcher struct {
	index   *Index
	variant *image.Variant
	content *image.Content
	fetched []int // The positions that content can open.

	stash   layertar.Stash
	lists   map[digest.Digest]*layertar.Layer // By diff ID.
	results map[digest.Digest]result          // By the base's chain ID.
	// gaveUpAt has the highest limit at which two layers were too different, which the layers above need to know.
	gaveUpAt map[layerPair]layertar.Weight
}

type layerPair struct{ earlier, wanted digest.Digest }

type result struct {
	patch *layertar.Patch
	err   error
}

// NewPatcher takes the content that has been fetched for the layers at these positions.
func (x *Index) NewPatcher(variant *image.Variant, content *image.Content, fetched []int) *Patcher {
	return &Patcher{
		index:   x,
		variant: variant,
		content: content,
		fetched: fetched,
		lists:   map[digest.Digest]*layertar.Layer{},
		results: map[digest.Digest]result{},

		gaveUpAt: map[layerPair]layertar.Weight{},
	}
}

// Rest frees all but the patches. No more can be made afterwards.
func (p *Patcher) Rest() {
	p.stash.Close()
	p.lists = nil
}

// Close frees the patches.
func (p *Patcher) Close() {
	for _, each := range p.results {
		if each.patch != nil {
			each.patch.Close()
		}
	}
}

// Patch returns what turns the base into the image's snapshot at the same position. An error says why there is none.
// All that is read from the image's source is also written to progress.
func (p *Patcher) Patch(ctx context.Context, base Base, progress io.Writer) (*layertar.Patch, error) {
	made, isMade := p.results[base.Chain()]
	if !isMade {
		c := &comparison{Patcher: p, base: base, progress: progress}
		made.patch, made.err = c.runIfItPays(ctx)
		p.results[base.Chain()] = made
	}
	return made.patch, made.err
}

// listed returns a list that has been made already.
func (p *Patcher) listed(diffID digest.Digest) (*layertar.Layer, error) {
	if p.lists[diffID] != nil {
		return p.lists[diffID], nil
	}
	layer, err := p.index.list(diffID)
	if err == nil {
		p.lists[diffID] = layer
	}
	return layer, err
}
