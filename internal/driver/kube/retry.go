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
	// retryWindow is the least that client-go's own ten retries take, so a failure that outlasted them is final.
	retryWindow = 10 * time.Second
)

// retry repeats an attempt after the passing failures that client-go does not repeat. client-go covers a 429 or 5xx
// that has a Retry-After, and a GET whose connection broke before the answer began. That leaves those statuses
// without the header, writes, streams, answers that are cut short, and a server too slow to shake hands.
func retry(ctx context.Context, attempt func() error) error {
	start := time.Now()
	for try := 1; ; try++ {
		err := attempt()
		if ctx.Err() != nil || !deservesAnotherTry(err, try, time.Since(start)) {
			return err
		}
		asked, _ := apierrors.SuggestsClientDelay(err)
		pause := max(firstPause<<(try-1), min(time.Duration(asked)*time.Second, retryWindow))
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
}

func deservesAnotherTry(err error, tries int, elapsed time.Duration) bool {
	switch {
	case err == nil || tries == maxTries:
		return false
	case isSilence(err):
		return elapsed < answerTimeout
	}
	return isHiccup(err) && elapsed < retryWindow
}

// isHiccup reports whether the server is there, but failed this one request.
func isHiccup(err error) bool {
	status := statusOf(err)
	return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError || netfault.IsBroken(err)
}

// isSilence reports whether the server has kept a connection, a handshake or an answer waiting for too long.
func isSilence(err error) bool {
	_, silent := errors.AsType[silenceError](err)
	failure, ok := errors.AsType[net.Error](err)
	return silent || ok && failure.Timeout()
}

// mayPass reports whether a server that has answered before may answer again, as it does after a restart.
func mayPass(err error) bool {
	failure, ofRequest := errors.AsType[requestError](err)
	if !ofRequest {
		return false
	}
	_, byProxy := errors.AsType[*netfault.ProxyError](failure)
	return byProxy || isHiccup(failure) || isSilence(failure) || netfault.IsUnconnected(failure)
}

// statusOf returns the HTTP status of a refusal, or zero for any other error.
func statusOf(err error) int {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return 0
	}
	return int(refusal.ErrStatus.Code)
}
