//go:build integration

package soak

import (
	"net/http"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/devload/devload/integration/harness"
)

// The API server's faults, none of which may fail a load.
var (
	busyAPI  = fault{name: "API server busy", statuses: success, arrange: disturbAPI(answerTooManyRequests)}
	resetAPI = fault{name: "API connection reset", statuses: success, arrange: disturbAPI(breakConnection)}
	slowAPI  = fault{name: "API server slow", statuses: success, arrange: slowFirstAnswer}
)

func answerTooManyRequests(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
}

func breakConnection(w http.ResponseWriter, request *http.Request, _ http.Handler) {
	harness.ResetConnection(w, request)
}

// disturbAPI gives the load's first request to the front, and also its next one after the strike, if it makes one.
func disturbAPI(front harness.APIFront) func(*soak, *exec.Cmd) (strike, mend func()) {
	return func(s *soak, load *exec.Cmd) (strike, mend func()) {
		var armed, struck atomic.Bool
		armed.Store(true)
		kubeconfig := harness.KubeconfigThrough(s.T,
			func(w http.ResponseWriter, request *http.Request, server http.Handler) {
				if !armed.CompareAndSwap(true, false) {
					server.ServeHTTP(w, request)
					return
				}
				struck.Store(true)
				front(w, request, server)
			})
		load.Env = append(load.Env, "KUBECONFIG="+kubeconfig)
		strike = func() { armed.Store(true) }
		mend = func() { harness.WantEqual(s.T, "whether the load met the fault", struck.Load(), true) }
		return strike, mend
	}
}

// slowFirstAnswer does not strike a second time, which would only lengthen the soak.
func slowFirstAnswer(s *soak, load *exec.Cmd) (strike, mend func()) {
	_, mend = disturbAPI(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		time.Sleep(5 * time.Second)
		server.ServeHTTP(w, request)
	})(s, load)
	return nothing, mend
}
