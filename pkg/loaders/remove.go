package loaders

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/loaders/access"
)

// namesAtOnce keeps one removal short, also where each name costs a program's start.
const namesAtOnce = 8

// Remove deletes names on a node. An image goes with its last name. listed are the records from which the names were
// chosen: if a load has touched an image since then, all its names are spared.
//
// Once yield is closed, no further removal starts. Unlike a cancelled context, that keeps the connections open.
func Remove(
	ctx context.Context, node *access.Node, listed []store.Record, names []string, yield <-chan struct{},
) error {
	if len(names) == 0 {
		return nil
	}
	conn, err := node.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return removal{node: node, store: conn.Store(), listed: listed, yield: yield}.remove(ctx, names)
}

// removal is one prune on one node.
type removal struct {
	node   *access.Node
	store  store.Store
	listed []store.Record // The listing from which the names were chosen.
	yield  <-chan struct{}
}

func (r removal) mustYield() bool {
	select {
	case <-r.yield:
		return true
	default:
		return false
	}
}

func (r removal) remove(ctx context.Context, names []string) (err error) {
	for len(names) > 0 && err == nil && !r.mustYield() {
		names, err = r.removeUnderOneMark(ctx, names)
	}
	return err
}

// removeUnderOneMark returns the names that it had no time for.
func (r removal) removeUnderOneMark(ctx context.Context, names []string) (left []string, _ error) {
	ctx, watch := r.node.Watch(ctx)
	defer watch.Stop()
	mark := store.NewPruneMark()
	expiry := time.Now().Add(markLife)
	defer removeMark(ctx, r.store, mark)
	if err := r.store.AddPruneMark(ctx, mark); err != nil {
		return nil, err
	}
	now, err := r.store.List(ctx)
	if err != nil {
		return nil, err
	}
	names = untouched(names, r.listed, now)
	var started int
	for started < len(names) && err == nil && time.Now().Before(expiry) && !r.mustYield() {
		batch := names[started:min(started+namesAtOnce, len(names))]
		started += len(batch)
		watch.Restart(time.Duration(len(batch)) * time.Second)
		err = r.store.Remove(ctx, batch)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if started == 0 && len(names) > 0 && !r.mustYield() {
		return nil, fmt.Errorf("listing the images took over %s; prune again when the node is less busy", markLife)
	}
	return names[started:], errors.Join(err, r.awaitCRI(ctx, names[:started]))
}

// untouched keeps the names whose images have gained no name, and have not been loaded again, between two listings.
func untouched(names []string, before, now []store.Record) []string {
	touched := map[digest.Digest]bool{}
	for _, record := range now {
		isSame := func(earlier store.Record) bool {
			return earlier.Name == record.Name && earlier.ID == record.ID && earlier.Loaded.Equal(record.Loaded)
		}
		if !slices.ContainsFunc(before, isSame) {
			touched[record.ID] = true
		}
	}
	mayGo := map[string]bool{}
	for _, record := range now {
		mayGo[record.Name] = !touched[record.ID]
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !mayGo[name] })
}

// awaitCRI waits until CRI has seen names go. Before that, a load could still find them there.
func (r removal) awaitCRI(ctx context.Context, removed []string) error {
	if !r.store.Capabilities().LateCRI || len(removed) == 0 {
		return nil
	}
	deadline := time.Now().Add(criTimeout)
	for time.Now().Before(deadline) {
		state, err := r.store.Probe(ctx, nil)
		if err != nil {
			return err
		}
		inCRI := slices.DeleteFunc(slices.Clone(removed), func(name string) bool { return state.Names[name] == "" })
		if len(inCRI) == 0 {
			return nil
		}
		// A name that the runtime has too has been written again, and CRI is right to list it.
		stale, err := notStored(ctx, r.store, inCRI)
		if err != nil || len(stale) == 0 {
			return err
		}
		if err := sleep.For(ctx, markRecheck); err != nil {
			return err
		}
	}
	return nil
}
