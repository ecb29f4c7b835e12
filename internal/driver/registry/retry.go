package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/pkg/event"
)

const (
	attempts = 5
	// attemptsAtMirror is lower, since the registry itself is asked next.
	attemptsAtMirror = 2
	// longestWait is the most time that one request waits for Retry-After, in all.
	// A per-minute rate limit is waited out, while an hourly quota fails at once.
	longestWait = 2 * time.Minute
)

// retry waits 0.2 s, then three times as long each time: 8 s in all. It waits longer if the registry asks for that.
//
// docs/registry.md promises more than either library's retries do. go-containerregistry's ignore Retry-After, and
// cannot be interrupted. oras-go's ignore a Retry-After that is a date, and never repeat a streamed upload.
func (r *Repository) retry(ctx context.Context, attempt func() error) error {
	var waited time.Duration
	backoff := 200 * time.Millisecond
	for try := 1; ; try++ {
		err := attempt()
		if try == attempts || r.isMirror && try == attemptsAtMirror || !isTransient(err, try) {
			return err
		}
		pause := backoff
		busy, isBusy := errors.AsType[*busyError](err)
		if isBusy {
			pause = max(backoff, busy.retryAfter)
			if r.isMirror || pause > longestWait-waited {
				return err
			}
			waited += pause
			text := fmt.Sprintf("The registry %s %s; trying again in %s", r.name.RegistryStr(), busy.state(), pause)
			event.Emit(ctx, event.Event{Kind: event.Waiting, Text: text, Duration: pause})
		}
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
		backoff *= 3
	}
}

func isTransient(err error, try int) bool {
	refusal, refused := errors.AsType[*transport.Error](err)
	byProxy, proxied := errors.AsType[*netfault.ProxyError](err)
	switch {
	case refused:
		return isTemporary(refusal.StatusCode)
	case proxied && byProxy.IsGatewayFailure():
		return true
	case errors.Is(err, syscall.ECONNREFUSED):
		return try > 1 // A registry that has just broken a connection may be restarting.
	}
	return netfault.IsBroken(err)
}

// busyError is a refusal that asks the client to come back later.
type busyError struct {
	refusal    error
	limited    bool          // It is a rate limit, and not an outage.
	retryAfter time.Duration // Zero if the registry names no time.
}

func (e *busyError) Error() string { return e.refusal.Error() }
func (e *busyError) Unwrap() error { return e.refusal }

func (e *busyError) state() string {
	if e.limited {
		return "has a rate limit"
	}
	return "is unavailable"
}

// asBusy consumes a response that asks the client to come back later, and returns nil for any other.
func asBusy(response *http.Response) error {
	limited := response.StatusCode == http.StatusTooManyRequests
	wait := retryAfter(response.Header, time.Now())
	announcedOutage := response.StatusCode == http.StatusServiceUnavailable && wait > 0
	if !limited && !announcedOutage {
		return nil
	}
	defer response.Body.Close()
	return &busyError{refusal: transport.CheckError(response), limited: limited, retryAfter: wait}
}

// retryAfter reads that header in both its forms, seconds and a date. It returns zero if there is no time to wait.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	seconds, err := strconv.ParseUint(value, 10, 32)
	if err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is on the registry's clock, which may differ from this machine's.
	sent, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		sent = now.Truncate(time.Second)
	}
	return max(0, until.Sub(sent))
}
