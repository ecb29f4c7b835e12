package kube

import (
	"context"
	"net/http"
)

// abandon returns when ctx ends, even if work does not. It is for the parts of client-go that ignore their context:
// a credential plugin, and the handshakes of a stream. If work succeeds after that, its value goes to discard.
func abandon[Value any](ctx context.Context, work func() (Value, error), discard func(Value)) (Value, error) {
	succeeded, failed := make(chan Value), make(chan error, 1)
	go func() {
		value, err := work()
		if err != nil {
			failed <- err
			return
		}
		select {
		case succeeded <- value:
		case <-ctx.Done():
			discard(value)
		}
	}()
	var none Value
	select {
	case value := <-succeeded:
		return value, nil
	case err := <-failed:
		return none, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// abandoningTransport wraps the credential plugin, so that a request ends with its context even if the plugin hangs.
type abandoningTransport struct{ next http.RoundTripper }

func (t abandoningTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	roundTrip := func() (*http.Response, error) { return t.next.RoundTrip(request) }
	return abandon(request.Context(), roundTrip, func(late *http.Response) { _ = late.Body.Close() })
}
