// Package sleep is time.Sleep with a context, which the standard library lacks.
package sleep

import (
	"context"
	"time"
)

// For returns nil once the time has passed, or the context's cause if the context ends first.
func For(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pause):
		return nil
	}
}
