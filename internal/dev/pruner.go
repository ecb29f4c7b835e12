package dev

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// pruner removes superseded builds between loads. A load has to wait for a prune on its node, so a prune gives way.
type pruner struct {
	sessions *sessions
	wake     chan struct{}

	mu     sync.Mutex
	loads  int                                // How many are running.
	due    map[image.Name]loaders.ImageReport // The builds whose predecessors may still be there.
	pruned map[image.Name]image.Name          // Each image's build at its last whole prune.
	yield  func()                             // It ends the running prune early.
}

func newPruner(sessions *sessions) *pruner {
	return &pruner{
		sessions: sessions, wake: make(chan struct{}, 1), yield: func() {},
		due: map[image.Name]loaders.ImageReport{}, pruned: map[image.Name]image.Name{},
	}
}

// add asks for the builds before this one to be removed.
func (p *pruner) add(loaded loaders.ImageReport) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pruned[loaded.Name] != loaded.Ref {
		p.due[loaded.Name] = loaded
	}
	signal(p.wake)
}

// giveWay is for a build that begins, so that the prune has ended by the time of the load. The next add resumes it.
func (p *pruner) giveWay() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.yield()
}

// holdOff keeps prunes from starting during a load.
func (p *pruner) holdOff() (end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.yield()
	p.loads++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.loads--
	}
}

func (p *pruner) run(ctx context.Context) {
	for {
		select {
		case <-p.wake:
			p.prune(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (p *pruner) prune(ctx context.Context) {
	yielded := make(chan struct{})
	p.mu.Lock()
	images, isLoading := slices.Collect(maps.Values(p.due)), p.loads > 0
	p.yield = sync.OnceFunc(func() { close(yielded) })
	p.mu.Unlock()
	if isLoading || len(images) == 0 {
		return
	}
	connected, err := p.sessions.use(ctx)
	if err != nil {
		return // The next load reports it.
	}
	rest := connected.PruneAfterLoad(ctx, images, yielded)
	connected.release()
	select {
	case <-yielded:
	default:
		p.markDone(images)
	}
	// The next prune then takes the builds of all the rounds in between.
	_ = sleep.For(ctx, rest) // The loop ends with ctx.
}

func (p *pruner) markDone(images []loaders.ImageReport) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range images {
		p.pruned[each.Name] = each.Ref
		if p.due[each.Name].Ref == each.Ref {
			delete(p.due, each.Name)
		}
	}
}

// signal wakes the reader of a channel that has room for one, unless that is due already.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
