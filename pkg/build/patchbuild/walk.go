package patchbuild

import (
	"cmp"
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// visitor is called for each path of a walk. Its calls never overlap.
type visitor func(path string, found stamp) error

// walk visits a path and all below it, in the order of their names. It leaves out the root, which no COPY takes.
func (c *buildContext) walk(ctx context.Context, name string, visit visitor) error {
	return c.walkWith(ctx, 0, name, visit)
}

// walkAtOnce is walk in no order, on every processor, since a patch build spends most of its time here.
func (c *buildContext) walkAtOnce(ctx context.Context, name string, visit func(path string, found stamp)) error {
	return c.walkWith(ctx, runtime.GOMAXPROCS(0), name, func(path string, found stamp) error {
		visit(path, found)
		return nil
	})
}

// walker stands in for BuildKit's fsutil.NewFilterFS, which reads every file's extended attributes and leaves out the
// inode and change time that a stamp needs. On 15,000 files this walker took 80 ms of CPU time. fsutil took 120 ms,
// and 160 ms with the stamps.
type walker struct {
	files    *buildContext
	workers  errgroup.Group
	visiting sync.Mutex
	visit    visitor
}

// walkWith uses at most that many goroutines beside the caller's.
func (c *buildContext) walkWith(ctx context.Context, workers int, name string, visit visitor) error {
	start, err := c.find(name)
	if err != nil || start.stamp.Kind == absentKind {
		return err
	}
	w := &walker{files: c, visit: visit}
	w.workers.SetLimit(workers)
	err = w.descend(ctx, start)
	return cmp.Or(err, w.workers.Wait())
}

// descend visits a path and all below it. It hands a folder to a worker if one is free.
func (w *walker) descend(ctx context.Context, from node) error {
	if from.path != root {
		w.visiting.Lock()
		err := w.visit(from.path, from.stamp)
		w.visiting.Unlock()
		if err != nil {
			return err
		}
	}
	children, err := w.files.children(from)
	if err != nil || len(children) == 0 {
		return err
	}
	for _, child := range children {
		if child.stamp.isFolder() && w.workers.TryGo(func() error { return w.descend(ctx, child) }) {
			continue
		}
		if err := w.descend(ctx, child); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
