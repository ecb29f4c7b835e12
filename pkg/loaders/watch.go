package loaders

import (
	"context"
	"math"
	"time"

	"github.com/devload/devload/internal/base/problem"
)

// slowestUnpack is the rate, in bytes a second, at which a node may unpack without counting as stalled.
const slowestUnpack = 1 << 20

// promptPatience is for a person who has to find a password.
const promptPatience = 5 * time.Minute

// watchdog ends a step that makes no progress, so that a frozen node or link cannot hang a load.
type watchdog struct {
	timer    *time.Timer
	patience time.Duration
	cancel   context.CancelCauseFunc
}

func (l *Loader) watch(ctx context.Context) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	patience := l.options.StallTimeout
	w := &watchdog{patience: patience, cancel: cancel}
	// The function uses the timer, so that starts only once it has been stored.
	w.timer = time.AfterFunc(math.MaxInt64, func() {
		left := time.Until(l.rests.end().Add(patience))
		if left > 0 {
			w.timer.Reset(left)
			return
		}
		cancel(problem.Stalled.Errorf("no progress for %s; check that the node, its runtime and the link to it are running, or raise --stall-timeout", patience))
	})
	w.allow(0)
	return ctx, w
}

// progress restarts the wait. Unpacking shows no progress, so the bytes that await it buy time.
func (w *watchdog) progress(toUnpack int64) {
	w.allow(time.Duration(toUnpack/slowestUnpack) * time.Second)
}

func (w *watchdog) allow(extra time.Duration) { w.timer.Reset(w.patience + extra) }

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}
