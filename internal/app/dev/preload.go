package dev

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/app/session"
	"github.com/devload/devload/pkg/loaders"
)

// preloader brings third parties' images beside the rounds, so that no save waits for a registry.
type preloader struct {
	options  session.Options
	observer Observer
	due      chan struct{}

	mu    sync.Mutex
	names []string
}

func newPreloader(options session.Options, observer Observer) *preloader {
	options.Rollout, options.Prune = "", false
	options.Observer = onlyWarnings{observer: observer}
	return &preloader{options: options, observer: observer, due: make(chan struct{}, 1)}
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

func (p *preloader) again() {
	select {
	case p.due <- struct{}{}:
	default: // It is due already.
	}
}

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
	own := session.New(p.options)
	defer own.Close()
	result, err := own.Preload(ctx, names)
	switch {
	case ctx.Err() != nil, result.NothingToLoad:
	case err != nil:
		p.observer.OnError(fmt.Errorf("preload: %w", err))
	default:
		p.observer.OnNote("Preloaded " + strings.Join(names, ", "))
	}
}

// onlyWarnings keeps a load's bars and table off the screen, which belongs to the rounds.
type onlyWarnings struct {
	session.Silent
	observer session.Observer
}

func (o onlyWarnings) OnStandingWarning(message string) { o.observer.OnStandingWarning(message) }

func (o onlyWarnings) OnEvent(event loaders.Event) {
	if event.Kind == loaders.Warning {
		o.observer.OnEvent(event)
	}
}
