//go:build integration

package registry

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
)

// rateLimit refuses one kind of request for a while, from the first such request on.
type rateLimit struct {
	mu      sync.Mutex
	applies func(*http.Request) bool
	length  time.Duration
	lifted  time.Time
	refused int
}

func (l *rateLimit) set(length time.Duration, applies func(*http.Request) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applies = applies
	l.length = length
	l.lifted = time.Time{}
	l.refused = 0
}

func (l *rateLimit) refuses(request *http.Request) (until time.Time, refused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.applies(request) {
		return time.Time{}, false
	}
	if l.lifted.IsZero() {
		l.lifted = time.Now().Add(l.length).Truncate(time.Second)
	}
	refused = time.Now().Before(l.lifted)
	if refused {
		l.refused++
	}
	return l.lifted, refused
}

func (l *rateLimit) refusals() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refused
}

func (l *rateLimit) front(w http.ResponseWriter, request *http.Request, next http.Handler) {
	until, refused := l.refuses(request)
	if !refused {
		next.ServeHTTP(w, request)
		return
	}
	w.Header().Set("Retry-After", until.UTC().Format(http.TimeFormat))
	w.WriteHeader(http.StatusTooManyRequests)
}

func TestRegistryWithARateLimit(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	limit := &rateLimit{}
	limit.set(3*time.Second, func(request *http.Request) bool {
		return request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/manifests/")
	})
	server := harness.StartRegistry(t, harness.RegistryOptions{Front: limit.front})
	p := harness.NewProject(t, "limited")
	p.Run(server.Flags("build", "--load")...).WantStatus(0, "has a rate limit; trying again in")
	harness.WantEqual(t, "the refused pushes", limit.refusals(), 1)

	// The node waits for its layer for longer than it may stall.
	source := server.Host + "/third/party:v1"
	p.Say("pulled")
	p.Run("build")
	harness.Output(t, p.Program("sh", "-ec", `docker save -o a.tar "$0"
		skopeo --insecure-policy copy --dest-tls-verify=false docker-archive:a.tar "docker://$1"`, p.Image(), source))
	config := strings.Trim(harness.Output(t, p.Program("sh", "-ec",
		`skopeo inspect --tls-verify=false --raw "docker://$0" | grep -o 'sha256:[0-9a-f]*' | head -n 1`,
		source)), "\n")
	limit.set(12*time.Second, func(request *http.Request) bool {
		isBlob := request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/blobs/")
		return isBlob && !strings.HasSuffix(request.URL.Path, config)
	})
	load := []string{"load", "registry://" + source, "--registry-plain-http", "--nodes", harness.Worker()}
	p.Run(append(load, "--stall-timeout=8s")...).WantStatus(0, "has a rate limit")
	const layers = 3 // They are fetched side by side, and each waits for as long as Retry-After says.
	harness.WantEqual(t, "the refused pulls", limit.refusals(), layers)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, source, "pulled", harness.Worker())

	limit.set(6*time.Hour, func(request *http.Request) bool { return request.URL.Path == "/v2/" })
	p.Try(load...).WantStatus(1, "has a rate limit", "try again in", "docker login", "--offline")
}
