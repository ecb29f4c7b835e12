package dev

import (
	"context"
	"slices"
	"sync"

	"github.com/devload/devload/internal/session"
)

// preloader brings third parties' images beside the rounds, so that no save waits for a registry.
type preloader struct {
	options session.Options
	due     chan struct{}

	mu    sync.Mutex
	names []string
}

func newPreloader(options session.Options) *preloader {
	return &preloader{options: options, due: make(chan struct{}, 1)}
}

// set takes the project's list, and acts on it if it has changed.
func (p *preloader) set(names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.names, names) {
		p.names = names
		p.again()
	}
}

func (p *preloader) again() { signal(p.due) }

func (p *preloader) run(ctx context.Context) {
	for {
		select {
		case <-p.due:
			p.load(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (p *preloader) load(ctx context.Context) {
	p.mu.Lock()
	names := p.names
	p.mu.Unlock()
	if err := session.Preload(ctx, p.options, names); err != nil && ctx.Err() == nil {
		fail(ctx, err)
	}
}
