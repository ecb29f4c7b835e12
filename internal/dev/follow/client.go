package follow

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/driver/kube"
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

// use runs work with the present client. It returns nil if ctx ends, or another client takes that one's place.
func (c *apiClient) use(ctx context.Context, work func(context.Context, *kube.Client) error) error {
	c.mu.Lock()
	api, valid := c.api, c.valid
	c.mu.Unlock()
	working, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(valid, stop)()
	if err := work(working, api); working.Err() == nil {
		return err
	}
	return nil
}

// keep runs work with each client in turn, until ctx ends.
func (c *apiClient) keep(ctx context.Context, work func(context.Context, *kube.Client)) {
	for ctx.Err() == nil {
		_ = c.use(ctx, func(ctx context.Context, api *kube.Client) error {
			work(ctx, api)
			return nil
		})
	}
}
