package delta

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/devload/devload/internal/format/layertar"
)

// This file reads the image's layers for a comparison.

const (
	// A layer that the node has is read only if it is at most this many times as large as the delta's layer,
	// or if its size makes it cheap anyway.
	largestDetour = 32
	// CheapToRead is the packed size up to which a layer is listed in a fraction of a second.
	CheapToRead = 16 << 20
	// UsualCompression estimates a packed size from an unpacked one.
	UsualCompression = 3
)

// compare lists a layer, and stashes the files in which it differs from the earlier one.
func (c *comparison) compare(ctx context.Context, position int, earlier *layertar.Layer) (*layertar.Layer, error) {
	pair := layerPair{earlier.DiffID, c.variant.DiffIDs[position]}
	if c.limit <= c.gaveUpAt[pair] {
		return nil, layertar.ErrTooDifferent
	}
	layer, err := c.read(ctx, position, func(blob layertar.Blob) (*layertar.Layer, error) {
		return layertar.Compare(blob, earlier, &c.stash, c.limit)
	})
	if errors.Is(err, layertar.ErrTooDifferent) {
		c.gaveUpAt[pair] = c.limit
	}
	renewed, isRenewed := errors.AsType[layertar.RenewedError](err)
	if isRenewed && position == c.base.Position() && c.index.keepsRenewing(pair, renewed) {
		return nil, errAlwaysRenewed
	}
	return layer, err
}

// listOf returns the list of one of the image's layers, from the index if that has it.
func (c *comparison) listOf(ctx context.Context, position int) (*layertar.Layer, error) {
	if layer, err := c.listed(c.variant.DiffIDs[position]); err == nil {
		return layer, nil
	}
	layer, err := c.read(ctx, position, layertar.List)
	if err == nil && layer.Weight >= smallestWeight {
		c.keep(layer) // If it goes whole, it need not be listed again on its way.
	}
	return layer, err
}

// read makes the list of one of the image's layers.
func (c *comparison) read(
	ctx context.Context, position int, list func(layertar.Blob) (*layertar.Layer, error),
) (*layertar.Layer, error) {
	diffID := c.variant.DiffIDs[position]
	if err := c.index.refusal(diffID); err != nil {
		return nil, err
	}
	packed, err := c.open(ctx, position)
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	size := c.content.Layers[position].Size
	layer, err := list(layertar.Blob{Reader: io.TeeReader(packed, c.progress), Size: size, DiffID: diffID})
	if err != nil {
		c.index.keepRefusal(diffID, err)
		return nil, err
	}
	c.lists[diffID] = layer
	// A layer above it may one day be a base, and its deltas then need this list.
	if position < len(c.variant.DiffIDs)-1 {
		c.keep(layer)
	}
	return layer, nil
}

func (c *comparison) keep(layer *layertar.Layer) {
	if !c.index.HasList(layer.DiffID) {
		_ = c.index.keepList(layer) // The loss of a list only costs a whole layer.
	}
}

func (c *comparison) open(ctx context.Context, position int) (io.ReadCloser, error) {
	if slices.Contains(c.fetched, position) {
		return c.content.Open(ctx, position)
	}
	size, wanted := c.content.Layers[position].Size, []int{position}
	if size == 0 {
		// Such a source has to export the whole image, which it does if it is asked for the bottom layer.
		size, wanted = c.variant.UnpackedSize/UsualCompression, []int{0, position}
	}
	if size > max(largestDetour*c.content.Layers[c.base.Position()].Size, CheapToRead) {
		return nil, layertar.Refusal("that is too large to read for it")
	}
	content, err := c.variant.Fetch(ctx, wanted)
	if err != nil {
		return nil, err
	}
	return content.Open(ctx, position)
}
