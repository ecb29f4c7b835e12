package loaders

import (
	"context"
	"slices"
	"sync"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/internal/delta"
	"github.com/devload/devload/pkg/loaders/internal/watchdog"
)

// listedIfHighest is the packed size up to which a first load lists an image's highest large layer at once, since an
// edit most likely changes that one. For other layers the limit is delta.CheapToRead. A larger layer is deferred.
const listedIfHighest = 64 << 20

// copiedLayer is a layer that comes from the engine by a copy, and so passes no reader on its way.
type copiedLayer struct {
	passingLayer
	from     *engineSource
	content  *image.Content
	mayDefer bool
}

// index begins to list the layers that are copied from the engine.
// finish waits for the lists, unless all nodes have failed.
func (c *copying) index(ctx context.Context) (finish func()) {
	ctx, stop := context.WithCancel(ctx)
	layers := c.layersToIndex()
	var listing sync.WaitGroup
	listing.Go(func() {
		for _, each := range layers { // One at a time bounds the memory of the lists.
			each.explain(ctx, c.indexLayer(ctx, each))
		}
	})
	return func() {
		defer stop()
		if !slices.ContainsFunc(c.jobs, func(j *job) bool { return !j.hasFailed() }) {
			stop()
		}
		listing.Wait()
	}
}

func (c *copying) layersToIndex() (layers []copiedLayer) {
	taken := store.Digests{"": true}
	for variant, targets := range pendingByVariant(c.jobs) {
		source := c.sourceOf(variant)
		if source == nil {
			continue
		}
		for _, t := range targets {
			isFirst, limit := !hasBuildOf(t.job.before, t.image.Name.Repository()), int64(listedIfHighest)
			for _, position := range slices.Backward(t.wholeLayers(len(source.DiffIDs))) {
				next := c.loader.describeForIndex(layer{target: t, position: position}, t.job.before)
				if !taken[next.diffID] {
					taken[next.diffID] = true
					layers = append(layers, copiedLayer{next, source, t.content, isFirst && next.size > limit})
				}
				if next.size >= delta.SmallestBlob {
					limit = delta.CheapToRead
				}
			}
		}
	}
	return layers
}

func (c *copying) indexLayer(ctx context.Context, each copiedLayer) error {
	helper, err := each.from.helper()
	if err != nil {
		return nil // The layer is then sent, and listed on its way.
	}
	index, isClassic := c.loader.index, helper.IsClassic()
	if each.mayDefer && !isClassic {
		return index.Defer(each.diffID, each.content.Layers[each.position])
	}
	defer event.StartStep(ctx, "", "index")()
	ctx, watch := c.loader.cluster.Watchdogs().Watch(ctx)
	defer watch.Stop()
	watch.Restart(watchdog.TimeToUnpack(each.size))
	if isClassic {
		listed, err := helper.List(ctx, each.position)
		if err != nil {
			return err
		}
		return index.Keep(listed, each.isTop)
	}
	packed, err := each.content.Open(ctx, each.position)
	if err != nil {
		return err
	}
	defer packed.Close()
	return index.Add(layertar.Blob{Reader: packed, Size: each.size, DiffID: each.diffID}, each.isTop)
}
