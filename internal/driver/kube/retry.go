package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/base/sleep"
)

const (
	maxTries   = 5
	firstPause = 100 * time.Millisecond
	// retryWindow is the least time that client-go's own ten retries take. A failure that has outlasted them is final.
	retryWindow = 10 * time.Second
)

// Retry repeats an attempt after the temporary failures that client-go does not repeat. client-go covers a 429 or 5xx
// that has a Retry-After, and a GET whose connection broke before the answer began. That leaves those statuses
// without the header, writes, streams, answers that are cut short, and TLS handshakes that time out.
func Retry(ctx context.Context, attempt func() error) error {
	start := time.Now()
	for try := 1; ; try++ {
		err := attempt()
		if ctx.Err() != nil || !shouldRetry(err, try, time.Since(start)) {
			return err
		}
		askedSeconds, _ := apierrors.SuggestsClientDelay(err)
		asked := min(time.Duration(askedSeconds)*time.Second, retryWindow)
		backoff := firstPause << (try - 1)
		pause := max(backoff, asked)
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
}

func shouldRetry(err error, tries int, elapsed time.Duration) bool {
	switch {
	case err == nil || tries == maxTries:
		return false
	case isTimeout(err):
		return elapsed < answerTimeout
	}
	return isTransient(err) && elapsed < retryWindow
}

// isTransient reports whether the server is there, but failed this one request.
func isTransient(err error) bool {
	status := statusOf(err)
	return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError || netfault.IsBroken(err)
}

// isTimeout reports whether the server has kept a connection, a handshake or an answer waiting for too long.
func isTimeout(err error) bool {
	_, timedOut := errors.AsType[timeoutError](err)
	failure, ok := errors.AsType[net.Error](err)
	return timedOut || (ok && failure.Timeout())
}

// IsOutage reports whether a request failed as it does while an API server restarts, so that waiting may help.
func IsOutage(err error) bool {
	failure, ofRequest := errors.AsType[requestError](err)
	if !ofRequest {
		return false
	}
	_, byProxy := errors.AsType[*netfault.ProxyError](failure)
	return byProxy || isTransient(failure) || isTimeout(failure) || netfault.IsUnconnected(failure)
}

// statusOf returns the HTTP status of a refusal, or zero for any other error.
func statusOf(err error) int {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return 0
	}
	return int(refusal.ErrStatus.Code)
}
