package kube

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream"
)

// needsSPDY reports whether an error means that the server, or a proxy in front of it, does not take WebSockets.
func needsSPDY(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}

// upgrade runs connect, which turns a request into a stream. What connect opens after ctx has ended goes to discard.
func upgrade[Stream any](
	ctx context.Context, c *Client, connect func(*rest.Config) (Stream, error), discard func(Stream),
) (Stream, error) {
	var lastCause atomic.Pointer[error]
	config := rest.CopyConfig(c.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return upgradeRecorder{next, &lastCause} })
	stream, err := abandon(ctx, func() (Stream, error) { return connect(config) }, discard)
	if cause := lastCause.Load(); err != nil && cause != nil {
		err = upgradeError{err, *cause}
	}
	return stream, err
}

// upgradeError is a request that did not become a stream.
// client-go keeps only the text of such a failure, so its cause is taken from the transport.
type upgradeError struct {
	error
	cause error
}

func (e upgradeError) Unwrap() []error { return []error{e.cause, e.error} }

// upgradeRecorder stores why the latest request for a stream has failed, or nil.
type upgradeRecorder struct {
	next      http.RoundTripper
	lastCause *atomic.Pointer[error]
}

func (r upgradeRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	switch {
	case err != nil:
		r.lastCause.Store(&err)
	case response.StatusCode == http.StatusSwitchingProtocols:
		r.lastCause.Store(nil)
	default:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // Without one, the usual pause applies.
		var refusal error = apierrors.NewGenericServerResponse(
			response.StatusCode, request.Method, schema.GroupResource{}, "", "", seconds, false)
		r.lastCause.Store(&refusal)
	}
	return response, err
}
