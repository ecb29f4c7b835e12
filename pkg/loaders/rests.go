package loaders

import (
	"context"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/notice"
)

// rests remembers until when a source has asked devload to wait, as a registry with a rate limit does.
// A node that gets no layers meanwhile has not stalled.
type rests struct {
	mu    sync.Mutex
	until time.Time
}

// listen returns a context whose announced pauses count as rests.
func (r *rests) listen(ctx context.Context) context.Context {
	return notice.Listen(ctx, func(news notice.Notice) {
		r.mu.Lock()
		defer r.mu.Unlock()
		until := time.Now().Add(news.Pause)
		if news.Pause > 0 && until.After(r.until) {
			r.until = until
		}
	})
}

// end returns when the latest rest is over, or the zero time if there was none.
func (r *rests) end() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.until
}
