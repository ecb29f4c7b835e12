package delta

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/pkg/image"
)

// Maker makes the deltas for one image, each once for all nodes. It is for one goroutine.
type Maker struct {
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
	delta *layertar.Delta
	err   error
}

// NewMaker takes the content that has been fetched for the layers at these positions.
func (x *Index) NewMaker(variant *image.Variant, content *image.Content, fetched []int) *Maker {
	return &Maker{
		index:   x,
		variant: variant,
		content: content,
		fetched: fetched,
		lists:   map[digest.Digest]*layertar.Layer{},
		results: map[digest.Digest]result{},

		gaveUpAt: map[layerPair]layertar.Weight{},
	}
}

// Finish frees everything but the deltas. No more deltas can be made afterwards.
func (p *Maker) Finish() {
	p.stash.Close()
	p.lists = nil
}

// Close frees the deltas.
func (p *Maker) Close() {
	for _, each := range p.results {
		if each.delta != nil {
			each.delta.Close()
		}
	}
}

// Make returns what turns the base into the image's snapshot at the same position. An error says why there is none.
// All that is read from the image's source is also written to progress.
func (p *Maker) Make(ctx context.Context, base Base, progress io.Writer) (*layertar.Delta, error) {
	made, isMade := p.results[base.Chain()]
	if !isMade {
		c := &comparison{Maker: p, base: base, progress: progress}
		made.delta, made.err = c.runIfItPays(ctx)
		p.results[base.Chain()] = made
	}
	return made.delta, made.err
}

// listed returns a list that has been made already.
func (p *Maker) listed(diffID digest.Digest) (*layertar.Layer, error) {
	if p.lists[diffID] != nil {
		return p.lists[diffID], nil
	}
	layer, err := p.index.list(diffID)
	if err == nil {
		p.lists[diffID] = layer
	}
	return layer, err
}
