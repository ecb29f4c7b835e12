// Package watchdog ends a step that makes no progress, so that a frozen node or link cannot hang a load.
package watchdog

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

// Policy is what the watchdogs of one cluster share.
type Policy struct {
	Timeout time.Duration // How long a step may make no progress.

	mu          sync.Mutex
	pausedUntil time.Time
}

// HonourPauses returns a context in which a source can announce a pause, as a registry with a rate limit does.
// A node that gets no layers meanwhile has not stalled.
func (p *Policy) HonourPauses(ctx context.Context) context.Context {
	return event.Listen(ctx, func(news event.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		until := time.Now().Add(news.Duration)
		if news.Kind == event.Waiting && news.Duration > 0 && until.After(p.pausedUntil) {
			p.pausedUntil = until
		}
	})
}

// timeLeftAfterPause is how much of the timeout is left, counted from the end of the latest pause.
func (p *Policy) timeLeftAfterPause() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.pausedUntil.Add(p.Timeout))
}

// Watchdog watches one step.
type Watchdog struct {
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

// Watch returns a context that is cancelled when the step stalls. The caller must stop the watchdog.
func (p *Policy) Watch(ctx context.Context) (context.Context, *Watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &Watchdog{timeout: p.Timeout, cancel: cancel}
	// The function uses the timer, so the timer starts only once it has been stored.
	w.timer = time.AfterFunc(math.MaxInt64, func() {
		left := p.timeLeftAfterPause()
		if left > 0 {
			w.timer.Reset(left)
			return
		}
		cancel(problem.Stalled.Errorf("no progress for %s; check that the node, its runtime and the link to it "+
			"are running, or raise --stall-timeout", p.Timeout))
	})
	w.Restart(0)
	return ctx, w
}

// Restart counts as progress, and allows extra time for what comes next.
func (w *Watchdog) Restart(extra time.Duration) { w.timer.Reset(w.timeout + extra) }

// Write counts as progress, and drops the bytes.
func (w *Watchdog) Write(p []byte) (int, error) {
	w.Restart(0)
	return len(p), nil
}

// Stop ends the watch, and its context.
func (w *Watchdog) Stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// slowestUnpack is the rate, in bytes a second, at which a node may unpack without counting as stalled.
const slowestUnpack = 1 << 20

// TimeToUnpack is the extra time that layers of this size need, since unpacking shows no progress.
func TimeToUnpack(size int64) time.Duration { return time.Duration(size/slowestUnpack) * time.Second }
