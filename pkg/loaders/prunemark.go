package loaders

import (
	"context"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
)

// Marks keep a prune from removing what a load has just made current.
//
// A prune first puts a mark on the node, then lists the names again, and removes only the names of images that have not
// changed. A load first writes, then waits until the node has no mark, and only then looks at the result. So either the
// prune sees the load, or the load sees the prune.
const (
	// markLife is how long a prune may go on starting removals under one mark.
	markLife = 15 * time.Second
	// markTimeout is how long a load waits before it assumes that a killed prune has left the mark.
	markTimeout = 2 * markLife
	markRecheck = 50 * time.Millisecond
)

// awaitPrunes returns once the prunes that are under way on the node have ended.
// A prune that starts later sees all that has been written so far.
func (j *job) awaitPrunes(ctx context.Context) error {
	if j.loader.options.DryRun {
		return nil
	}
	awaited, err := j.pruneMarks(ctx)
	if err != nil || len(awaited) == 0 {
		return err
	}
	j.node.Detailf(ctx, "waiting for a prune")
	deadline := time.Now().Add(markTimeout)
	for time.Now().Before(deadline) {
		if err := sleep.For(ctx, markRecheck); err != nil {
			return err
		}
		marks, err := j.pruneMarks(ctx)
		awaited = slices.DeleteFunc(awaited, func(mark store.PruneMark) bool { return !slices.Contains(marks, mark) })
		if err != nil || len(awaited) == 0 {
			return err
		}
	}
	event.Warnf(ctx, "on %s, waited %s for a prune that never ended", j.node.Name, markTimeout)
	for _, mark := range awaited {
		removeMark(ctx, j.store, mark)
	}
	return nil
}

func (j *job) pruneMarks(ctx context.Context) ([]store.PruneMark, error) {
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	return j.store.PruneMarks(ctx)
}

// removeMark also runs after an interrupt. If it fails, the next load removes the mark.
func removeMark(ctx context.Context, from store.Store, mark store.PruneMark) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	_ = from.RemovePruneMark(ctx, mark)
}
