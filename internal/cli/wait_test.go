package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/devload/devload/internal/session"
)

// apiServer returns the fields of a kubeconfig's cluster that the handler serves.
func apiServer(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return fmt.Sprintf("server: %q", server.URL)
}

// serveOneNode gives an answer that will do both for a list of nodes and for the cluster's identity.
func serveOneNode(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Warning", `299 - "a warning that is not for the user"`)
	fmt.Fprint(w, `{"metadata": {"uid": "u"}, "items": [{
		"metadata": {"name": "n"}, "spec": {"providerID": "kind://docker/dev/n"}, "status": {
		"nodeInfo": {"operatingSystem": "linux", "architecture": "amd64",
			"containerRuntimeVersion": "containerd://2.1.0"},
		"conditions": [{"type": "Ready", "status": "True"}]}}]}`)
}

func TestABusyServerGetsOneNoteOutsideTheJSON(t *testing.T) {
	t.Parallel()
	for flag, notes := range map[string]int{"--quiet=false": 1, "--quiet": 0} {
		var requests atomic.Int32
		cluster := apiServer(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) <= 2 {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			serveOneNode(w, r)
		})
		stdout, stderr, status := runApart(t, cluster, nil, "allow", "-o", "json", flag)
		onlyNotes := strings.Count(stderr, "is busy") == notes && strings.Count(stderr, "\n") == notes
		if status != 0 || !json.Valid([]byte(stdout)) || !onlyNotes {
			t.Errorf("with %s, status %d with %s%s", flag, status, stdout, stderr)
		}
	}
}

func TestWaitKeepsTheAnswerThatEndedIt(t *testing.T) {
	t.Parallel()
	var lists atomic.Int32
	cluster := apiServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/nodes" && lists.Add(1) > 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		serveOneNode(w, r)
	})
	a := newApp(Streams{})
	a.options.Wait = time.Minute
	a.options.Target.Kubeconfig = kubeconfigFor(t, cluster)
	s := session.New(a.options)
	defer s.Close()
	if _, err := s.Cluster(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestWaitBoundsASilentServer(t *testing.T) {
	t.Parallel()
	cluster := apiServer(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, stderr, status := runApart(t, cluster, nil, "detect", "--wait=1ms", "--timeout=45s")
	for _, part := range []string{"has not answered yet", "after waiting 1ms", "not paused"} {
		if status != 1 || !strings.Contains(stderr, part) {
			t.Errorf("status %d, and no %q in %s", status, part, stderr)
		}
	}
}
