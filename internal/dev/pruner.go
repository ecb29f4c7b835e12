package dev

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// yieldTime is how long a prune may take to give way to a round. Then it is cancelled, which costs its connections.
const yieldTime = 500 * time.Millisecond

// pruner removes superseded builds between rounds. A load has to wait for a prune on its node, so a round ends it.
type pruner struct {
	ctx context.Context //nolint:containedctx // A prune outlasts the call that starts it.

	mu      sync.Mutex
	session *session.Session                   // Nil during a round.
	due     map[image.Name]loaders.ImageReport // The builds whose predecessors may still be there.
	pruned  map[image.Name]image.Name          // Each image's build at its last whole prune.
	current *prune
	// isResting is true for a while after a prune that had to search many custom resources.
	isResting bool
}

type prune struct {
	yield  func()
	cancel context.CancelFunc
	ended  chan struct{}
}

func newPruner(ctx context.Context) *pruner {
	return &pruner{ctx: ctx, due: map[image.Name]loaders.ImageReport{}, pruned: map[image.Name]image.Name{}}
}

// add asks for the builds before these to be removed.
func (p *pruner) add(images []loaders.ImageReport) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range images {
		if p.pruned[each.Name] != each.Ref {
			p.due[each.Name] = each
		}
	}
	p.startIfDue()
}

// resume lets prunes run, with a session that is connected.
func (p *pruner) resume(s *session.Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session = s
}

// pause does not wait for the prune to end, since the round has to build before it needs the nodes.
func (p *pruner) pause() *prune {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.session = nil
	if p.current != nil {
		p.current.yield()
	}
	return p.current
}

// stop returns once no prune uses the session.
func (p *pruner) stop() {
	if current := p.pause(); current != nil {
		current.cancel()
		<-current.ended
	}
}

// startIfDue needs the lock.
func (p *pruner) startIfDue() {
	if p.session == nil || p.current != nil || p.isResting || len(p.due) == 0 || p.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	yielded := make(chan struct{})
	p.current = &prune{cancel: cancel, ended: make(chan struct{}), yield: sync.OnceFunc(func() {
		close(yielded)
		time.AfterFunc(yieldTime, cancel)
	})}
	s, images := p.session, slices.Collect(maps.Values(p.due))
	go func() {
		defer cancel()
		p.rest(s.PruneAfterLoad(ctx, images, yielded))
		p.finish(images, yielded)
	}()
}

// rest puts the next prune off. That one then takes the builds of all the rounds in between.
func (p *pruner) rest(pause time.Duration) {
	if pause == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isResting = true
	time.AfterFunc(pause, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.isResting = false
		p.startIfDue()
	})
}

func (p *pruner) finish(images []loaders.ImageReport, yielded <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.current.ended)
	p.current = nil
	select {
	case <-yielded:
		return // The round's own prune does the rest.
	default:
	}
	for _, each := range images {
		p.pruned[each.Name] = each.Ref
		if p.due[each.Name].Ref == each.Ref {
			delete(p.due, each.Name)
		}
	}
	p.startIfDue()
}
