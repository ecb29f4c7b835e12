package kube

import (
	"context"
	"net/http"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream"
)

// needsSPDY tells that the server, or a proxy before it, does not take WebSockets.
func needsSPDY(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}

// retryUpgrade runs connect, which turns a request into a stream, and runs it again if that request meets a temporary
// failure. A stream that has begun is never repeated, since part of its input is gone.
func (c *Client) retryUpgrade(ctx context.Context, connect func(*rest.Config) error) error {
	var outcome error
	_ = retry(ctx, func() error {
		// client-go keeps only the text of a failed upgrade, so the cause is taken from the transport.
		var last lastUpgrade
		config := rest.CopyConfig(c.config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return upgradeRecorder{next: next, last: &last} })
		_, outcome = abandon(ctx, func() (struct{}, error) { return struct{}{}, connect(config) }, func(struct{}) {})
		if outcome == nil {
			return nil
		}
		return last.failure()
	})
	return outcome
}

// lastUpgrade is how the latest request for a stream ended.
type lastUpgrade struct {
	mu  sync.Mutex
	err error
}

func (u *lastUpgrade) record(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.err = err
}

func (u *lastUpgrade) failure() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err
}

type upgradeRecorder struct {
	next http.RoundTripper
	last *lastUpgrade
}

func (r upgradeRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err != nil || response.StatusCode == http.StatusSwitchingProtocols {
		r.last.record(err)
		return response, err
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // Without one, the usual pause applies.
	r.last.record(apierrors.NewGenericServerResponse(
		response.StatusCode, request.Method, schema.GroupResource{}, "", "", seconds, false))
	return response, nil
}
