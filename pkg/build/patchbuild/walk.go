package patchbuild

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

type visitor func(path string, found stamp) error

// walk visits a path and all below it. It does not visit the root itself, which no COPY takes.
func (c *buildContext) walk(ctx context.Context, name string, visit visitor) error {
	start, err := c.find(name)
	if err != nil || start.stamp.kind == absentKind {
		return err
	}
	return c.walkFrom(ctx, start, visit)
}

func (c *buildContext) walkFrom(ctx context.Context, from node, visit visitor) error {
	if from.path != root {
		if err := visit(from.path, from.stamp); err != nil {
			return err
		}
	}
	children, err := c.children(from)
	for _, each := range children {
		if err == nil {
			err = c.walkFrom(ctx, each, visit)
		}
	}
	if err == nil && len(children) > 0 {
		return context.Cause(ctx)
	}
	return err
}

// walkAtOnce is walk in no order, on every processor, since a patch build spends most of its time here.
// Calls of visit do not overlap.
func (c *buildContext) walkAtOnce(ctx context.Context, name string, visit func(path string, found stamp)) error {
	start, err := c.find(name)
	if err != nil || start.stamp.kind == absentKind {
		return err
	}
	if start.path != root {
		visit(start.path, start.stamp)
	}
	w := &sharedWalk{files: c, visit: visit}
	w.walkers.SetLimit(runtime.GOMAXPROCS(0))
	w.walkers.Go(func() error { return w.enter(ctx, start) })
	return w.walkers.Wait()
}

type sharedWalk struct {
	files    *buildContext
	walkers  errgroup.Group
	visiting sync.Mutex
	visit    func(path string, found stamp)
}

// enter visits all that is below a folder. It hands a folder on if a processor is free.
func (w *sharedWalk) enter(ctx context.Context, folder node) error {
	children, err := w.files.children(folder)
	if err != nil {
		return err
	}
	w.visiting.Lock()
	for _, each := range children {
		w.visit(each.path, each.stamp)
	}
	w.visiting.Unlock()
	for _, each := range children {
		enter := func() error { return w.enter(ctx, each) }
		if !each.stamp.isFolder() || w.walkers.TryGo(enter) {
			continue
		}
		if err := enter(); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
