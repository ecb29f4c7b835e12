// Package grace lets a step that should not be cut off halfway outlast an interrupt, but only for a moment.
package grace

import (
	"context"
	"time"
)

// Period is enough for a few requests to a server that works, and short for a user who has pressed Ctrl-C.
const Period = 2 * time.Second

// After returns a context that ends one Period after ctx does, with the same cause.
func After(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(Period):
			cancel(context.Cause(ctx))
		case <-longer.Done():
		}
	})
	return longer, func() {
		stop()
		cancel(nil)
	}
}
