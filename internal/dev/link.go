package dev

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
)

// link is the API client of the present session, for the work that outlasts sessions.
type link struct {
	mu  sync.Mutex
	api *kube.Client
	// valid ends when another client takes the place of api.
	valid      context.Context //nolint:containedctx // It is a signal, and belongs to no call.
	invalidate context.CancelFunc
}

func newLink(api *kube.Client) *link {
	l := &link{invalidate: func() {}}
	l.set(api)
	return l
}

func (l *link) current() *kube.Client {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.api
}

func (l *link) set(api *kube.Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if api != l.api {
		l.invalidate()
		l.api = api
		l.valid, l.invalidate = context.WithCancel(context.Background())
	}
}

// keep runs work with each client in turn, until ctx ends.
// It mutes notices, since a server that fails in the background is no news. The next round says so if it matters.
func (l *link) keep(ctx context.Context, work func(context.Context, *kube.Client)) {
	for ctx.Err() == nil {
		l.mu.Lock()
		api, valid := l.api, l.valid
		l.mu.Unlock()
		working, stop := context.WithCancel(event.Drop(ctx, event.Waiting))
		forget := context.AfterFunc(valid, stop)
		work(working, api)
		forget()
		stop()
	}
}
