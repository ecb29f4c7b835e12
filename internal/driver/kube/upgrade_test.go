package kube

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAStreamIsAskedForAgainOnlyAfterAPassingFailure(t *testing.T) {
	// Each try that is refused makes two requests: one for a WebSocket, and one for SPDY.
	for name, test := range map[string]struct {
		first    http.HandlerFunc
		failures int32
		requests int32
	}{
		"nothing but a refusal": {hangUp, 0, 2},
		"a broken connection":   {hangUp, 1, 3},
		"a 503":                 {refuse(http.StatusServiceUnavailable), 2, 4},
	} {
		var requests atomic.Int32
		handler := failingFirst(test.failures, test.first, refuse(http.StatusForbidden))
		client := clientOnLoopback(t, func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			handler(w, r)
		})
		stdin := strings.NewReader("input")
		wantError(t, client.Attach(t.Context(), "shop", "web", stdin, io.Discard, io.Discard), "Forbidden")
		if requests.Load() != test.requests || stdin.Len() != len("input") {
			t.Errorf("after %s it made %d requests, want %d, and left %d bytes of its input",
				name, requests.Load(), test.requests, stdin.Len())
		}
	}
}
