package engine

import (
	"context"
	"time"

	"github.com/moby/moby/client"

	"github.com/devload/devload/internal/base/sleep"
)

const pingInterval = 10 * time.Second

// supervised returns a context for a request, which is cancelled if the engine stops answering pings.
// A deadline would not do, since a healthy engine may be silent for minutes while it packs a large image.
func (e *Engine) supervised(parent context.Context) (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(parent)
	// Nothing waits for this goroutine: it holds nothing, and ends with ctx.
	go func() { cancel(e.pingUntilFailure(ctx)) }()
	return ctx, func() { cancel(nil) }
}

func (e *Engine) pingUntilFailure(ctx context.Context) error {
	for {
		if err := sleep.For(ctx, pingInterval); err != nil {
			return err
		}
		if err := e.Ping(ctx); err != nil {
			return e.unreachable(err)
		}
	}
}

// Ping returns nil if the engine answers in time.
func (e *Engine) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	_, err := e.api.Ping(ctx, client.PingOptions{})
	return err
}
