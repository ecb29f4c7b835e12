package delta

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/devload/devload/internal/format/layertar"
)

// A delta may weigh a quarter of its base. Beyond that, a new whole layer is the better base for the next edits.
const basePerDelta = 4

const (
	// errOneFile means that the layer seems to be one file, such as a program, which has been built again.
	errOneFile       = layertar.Refusal("it holds only one file")
	errAlwaysRenewed = layertar.Refusal("all of its files seem to change in every build")
)

// RulesOutBase reports whether the reason for having no delta also makes the layer of no use as a base.
func RulesOutBase(reason error) bool {
	return errors.Is(reason, errOneFile) || errors.Is(reason, errAlwaysRenewed)
}

// comparison makes one delta.
type comparison struct {
	*Maker
	base     Base
	limit    layertar.Weight
	progress io.Writer

	// from and to are the lists of the base and of the image, from the position lowest up to the base's position.
	from, to []*layertar.Layer
	lowest   int
}

func (c *comparison) runIfItPays(ctx context.Context) (*layertar.Delta, error) {
	position := c.base.Position()
	// After a new FROM, this spares reading the upper layers in vain.
	for lower := c.base.sharedWith(c.variant.DiffIDs); lower < position; lower++ {
		earlier := c.base[lower]
		if earlier != c.variant.DiffIDs[lower] && c.lists[earlier] == nil && !c.index.MayList(earlier) {
			return nil, fmt.Errorf("layer %d has changed too, and %w", lower+1, errNotListed)
		}
	}
	earlier, err := c.earlierList(ctx, c.base[position])
	if err != nil {
		return nil, err
	}
	if earlier.Weight < smallestWeight {
		return nil, layertar.Refusal("it is small")
	}
	hasChanged := earlier.DiffID != c.variant.DiffIDs[position]
	if hasChanged && earlier.Files == 1 && areAboutEqual(earlier.PackedSize, c.content.Layers[position].Size) {
		return nil, errOneFile
	}
	c.limit = earlier.Weight / basePerDelta
	return c.run(ctx)
}

// areAboutEqual reports whether two sizes differ by at most a tenth.
func areAboutEqual(a, b int64) bool { return max(a, b)-min(a, b) <= a/10 }

func (c *comparison) run(ctx context.Context) (*layertar.Delta, error) {
	changes, err := c.diff(ctx)
	if err != nil {
		return nil, err
	}
	if changes.Weight > c.limit {
		return nil, layertar.ErrTooDifferent
	}
	if err := c.collect(ctx, changes); err != nil {
		return nil, err
	}
	return layertar.Write(changes, &c.stash)
}

// diff compares the base with the image, leaving out the lower layers that they share.
func (c *comparison) diff(ctx context.Context) (*layertar.Changes, error) {
	shared := c.base.sharedWith(c.variant.DiffIDs)
	c.lowest = shared
	for position := c.base.Position(); position >= shared; position-- {
		before, after, err := c.listBoth(ctx, position)
		if err != nil && position != c.base.Position() {
			return nil, fmt.Errorf("it depends on layer %d: %w", position+1, err)
		}
		if err != nil {
			return nil, err
		}
		c.from = slices.Insert(c.from, 0, before)
		c.to = slices.Insert(c.to, 0, after)
	}
	return layertar.Diff(c.from, c.to)
}

// listBoth returns the lists of the base's and the image's layer at a position.
func (c *comparison) listBoth(ctx context.Context, position int) (before, after *layertar.Layer, err error) {
	diffID := c.variant.DiffIDs[position]
	if diffID == c.base[position] {
		after, err = c.listOf(ctx, position)
		return after, after, err
	}
	before, err = c.earlierList(ctx, c.base[position])
	switch {
	case err != nil:
		return nil, nil, err
	case c.lists[diffID] != nil:
		return before, c.lists[diffID], nil
	}
	// Even if the index has this layer, reading it is the way to its changed files, and shows whether it is sound.
	after, err = c.compare(ctx, position, before)
	return before, after, err
}

// collect reads the content that the comparison has not stashed, such as a large file that kept its size and time.
func (c *comparison) collect(ctx context.Context, changes *layertar.Changes) error {
	for i, layer := range slices.Backward(c.to) {
		paths := c.stash.Missing(changes, layer)
		if len(paths) == 0 {
			continue
		}
		packed, err := c.open(ctx, c.lowest+i)
		if err != nil {
			return fmt.Errorf("it needs files of layer %d: %w", c.lowest+i+1, err)
		}
		err = c.stash.Collect(io.TeeReader(packed, c.progress), paths)
		_ = packed.Close() // It has only been read.
		if err != nil {
			return err
		}
	}
	return nil
}
