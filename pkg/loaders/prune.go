package loaders

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/pkg/detect"
)

// This file keeps a prune from removing what a load has just made current.
//
// A prune first puts a mark on the node, then lists the names again, and removes only those of
// images that are as they were. A load first writes, then waits until the node has no mark, and
// only then looks at the result. So either the prune sees the load, or the load sees the prune.

const (
	// markLife is how long a prune may go on starting removals under one mark.
	markLife = 15 * time.Second
	// namesAtOnce keeps one removal short, also where each name costs a program's start.
	namesAtOnce = 8
	// markPatience is how long a load waits before it takes a mark for that of a killed prune.
	markPatience = 2 * markLife
	markRecheck  = 50 * time.Millisecond
)

// Remove deletes names, by node. An image goes with its last name. If a load has
// touched an image since Inventories listed it, all its names are spared.
func (l *Loader) Remove(ctx context.Context, names map[string][]string) error {
	l.loading.Lock()
	defer l.loading.Unlock()
	failures := make([]error, len(l.nodes))
	l.eachNode(func(i int, n *node) {
		if len(names[n.Name]) == 0 {
			return
		}
		err := n.connect(ctx)
		if err == nil {
			err = n.remove(ctx, names[n.Name])
		}
		if err != nil {
			failures[i] = fmt.Errorf("on %s: %w", n.Name, err)
		}
	})
	return problem.NodeFailed.Default(errors.Join(failures...))
}

func (n *node) remove(ctx context.Context, names []string) (err error) {
	for len(names) > 0 && err == nil {
		names, err = n.removeUnderOneMark(ctx, names)
	}
	return err
}

// removeUnderOneMark returns the names that it had no time for.
func (n *node) removeUnderOneMark(ctx context.Context, names []string) (left []string, _ error) {
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	mark := noderuntime.NewPruneMark()
	expiry := time.Now().Add(markLife)
	defer n.removeMark(ctx, mark)
	if err := n.runtime.AddPruneMark(ctx, mark); err != nil {
		return nil, err
	}
	if n.listed != nil {
		now, err := n.inventory(ctx)
		if err != nil {
			return nil, err
		}
		names = untouched(names, n.listed, now)
	}
	var started int
	var err error
	for started < len(names) && err == nil && time.Now().Before(expiry) {
		batch := names[started:min(started+namesAtOnce, len(names))]
		started += len(batch)
		watch.allow(time.Duration(len(batch)) * time.Second)
		err = n.runtime.Remove(ctx, batch)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if started == 0 && len(names) > 0 {
		return nil, fmt.Errorf("listing the images took over %s; prune again when the node is less busy", markLife)
	}
	return names[started:], errors.Join(err, n.awaitCRI(ctx, names[:started]))
}

// removeMark also runs after an interrupt. If it fails, the next load removes the mark.
func (n *node) removeMark(ctx context.Context, mark noderuntime.PruneMark) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	_ = n.runtime.RemovePruneMark(ctx, mark)
}

// untouched keeps the names whose images have gained no name, and have not been loaded again, between two listings.
func untouched(names []string, before, now []Stored) []string {
	touched := map[string]bool{}
	for _, changed := range now {
		if slices.ContainsFunc(before, changed.isSameRecord) {
			continue
		}
		for _, sibling := range now {
			if sibling.ID == changed.ID {
				touched[sibling.Name] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		isGone := !slices.ContainsFunc(now, func(s Stored) bool { return s.Name == name })
		return touched[name] || isGone
	})
}

func (s Stored) isSameRecord(other Stored) bool {
	return s.Name == other.Name && s.ID == other.ID && s.Loaded.Equal(other.Loaded)
}

// awaitCRI waits until CRI has seen names go. Before that, a load could still find them there.
func (n *node) awaitCRI(ctx context.Context, removed []string) error {
	if n.Runtime != detect.Containerd || len(removed) == 0 {
		return nil
	}
	for deadline := time.Now().Add(criPatience); time.Now().Before(deadline); {
		has, err := n.runtime.Survey(ctx, nil)
		if err != nil {
			return err
		}
		listed := slices.DeleteFunc(slices.Clone(removed), func(name string) bool { return has.Names[name] == "" })
		if len(listed) == 0 {
			return nil
		}
		gone, err := n.unrecorded(ctx, listed) // The others have been written again.
		if err != nil || len(gone) == 0 {
			return err
		}
		if err := sleep.For(ctx, markRecheck); err != nil {
			return err
		}
	}
	return nil
}

// unrecorded returns those of the names that the runtime itself does not have, whatever CRI says.
func (n *node) unrecorded(ctx context.Context, names []string) ([]string, error) {
	records, err := n.runtime.Records(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(records, func(record noderuntime.Record) bool { return record.Name == name })
	}), nil
}

// awaitPrunes returns once the prunes that are under way on the node have ended.
// One that starts later sees all that has been written so far.
func (n *node) awaitPrunes(ctx context.Context) error {
	if n.loader.options.DryRun {
		return nil
	}
	awaited, err := n.pruneMarks(ctx)
	if err != nil || len(awaited) == 0 {
		return err
	}
	n.note("waiting for a prune")
	for deadline := time.Now().Add(markPatience); time.Now().Before(deadline); {
		if err := sleep.For(ctx, markRecheck); err != nil {
			return err
		}
		marks, err := n.pruneMarks(ctx)
		awaited = slices.DeleteFunc(awaited, func(mark noderuntime.PruneMark) bool { return !slices.Contains(marks, mark) })
		if err != nil || len(awaited) == 0 {
			return err
		}
	}
	n.loader.emit(Event{Kind: Warning, Text: fmt.Sprintf("on %s, waited %s for a prune that never ended", n.Name, markPatience)})
	for _, mark := range awaited {
		n.removeMark(ctx, mark)
	}
	return nil
}

func (n *node) pruneMarks(ctx context.Context) ([]noderuntime.PruneMark, error) {
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	return n.runtime.PruneMarks(ctx)
}
