// Package sleep pauses between the tries of a loop, unless that is cancelled.
package sleep

import (
	"context"
	"time"
)

// For returns nil once the time has passed, or the context's cause if that ends first.
func For(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pause):
		return nil
	}
}
