package watchdog

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

func TestAPausePutsOffAStallButDoesNotHideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := &Policy{Timeout: time.Minute}
		ctx, watch := policy.Watch(policy.HonourPauses(t.Context()))
		defer watch.Stop()
		start := time.Now()
		event.Emit(ctx, event.Event{Kind: event.Waiting, Duration: 90 * time.Second})
		event.Emit(ctx, event.Event{Kind: event.Step, Duration: time.Hour}) // A step is not a pause.
		<-ctx.Done()
		waited := time.Since(start)
		if waited != 150*time.Second || problem.CodeOf(context.Cause(ctx)) != problem.Stalled {
			t.Errorf("after %s it gave %v", waited, context.Cause(ctx))
		}
	})
}
