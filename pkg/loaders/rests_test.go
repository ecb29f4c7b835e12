package loaders

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/internal/base/notice"
	"github.com/devload/devload/internal/base/problem"
)

func TestARestPutsOffAStallButDoesNotHideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loader := &Loader{options: Options{StallTimeout: time.Minute}}
		ctx, watch := loader.watch(loader.rests.listen(t.Context()))
		defer watch.stop()
		start := time.Now()
		notice.Send(ctx, notice.Notice{Pause: 90 * time.Second})
		<-ctx.Done()
		waited := time.Since(start)
		if waited != 150*time.Second || problem.CodeOf(context.Cause(ctx)) != problem.Stalled {
			t.Errorf("after %s it gave %v", waited, context.Cause(ctx))
		}
	})
}
