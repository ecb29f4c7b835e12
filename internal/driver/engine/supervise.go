package engine

import (
	"context"
	"time"

	"github.com/moby/moby/client"

	"github.com/devload/devload/internal/base/sleep"
)

const pingInterval = 10 * time.Second

// supervised ends a request if the engine freezes. A deadline would not do, since
// a healthy engine may be silent for minutes while it packs a large image.
func (e *Engine) supervised(parent context.Context) (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for sleep.For(ctx, pingInterval) == nil {
			pinging, stop := context.WithTimeout(ctx, pingTimeout)
			_, err := e.api.Ping(pinging, client.PingOptions{})
			if stop(); err != nil {
				cancel(e.unreachable(err))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
