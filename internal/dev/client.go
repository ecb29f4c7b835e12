package dev

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
)

// apiClient is the API client of the present session, for the work that outlasts sessions.
type apiClient struct {
	mu  sync.Mutex
	api *kube.Client
	// valid ends when another client takes the place of api.
	valid      context.Context //nolint:containedctx // It is a signal, and belongs to no call.
	invalidate context.CancelFunc
}

func newAPIClient(api *kube.Client) *apiClient {
	c := &apiClient{invalidate: func() {}}
	c.set(api)
	return c
}

func (c *apiClient) current() *kube.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.api
}

func (c *apiClient) set(api *kube.Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if api != c.api {
		c.invalidate()
		c.api = api
		c.valid, c.invalidate = context.WithCancel(context.Background())
	}
}

// keep runs work with each client in turn, until ctx ends.
// It drops Waiting events, since a server that fails in the background is no news.
// The next round reports it if it matters.
func (c *apiClient) keep(ctx context.Context, work func(context.Context, *kube.Client)) {
	for ctx.Err() == nil {
		c.mu.Lock()
		api, valid := c.api, c.valid
		c.mu.Unlock()
		working, stop := context.WithCancel(event.Drop(ctx, event.Waiting))
		forget := context.AfterFunc(valid, stop)
		work(working, api)
		forget()
		stop()
	}
}
