//go:build integration

package integration

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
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
	t.Parallel()
	limit := &rateLimit{}
	limit.set(3*time.Second, func(request *http.Request) bool {
		return request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/manifests/")
	})
	server := startRegistry(t, registryOptions{front: limit.front})
	p := newProject(t, "limited")
	p.run(server.flags("build", "--load")...).wantStatus(0, "has a rate limit; trying again in")
	wantEqual(t, "the refused pushes", limit.refusals(), 1)

	// The node waits for its layer for longer than it may stall.
	source := server.host + "/third/party:v1"
	p.say("pulled")
	p.run("build")
	output(t, p.program("sh", "-ec", `docker save -o a.tar "$0"
		skopeo --insecure-policy copy --dest-tls-verify=false docker-archive:a.tar "docker://$1"`, p.image(), source))
	config := strings.Trim(output(t, p.program("sh", "-ec",
		`skopeo inspect --tls-verify=false --raw "docker://$0" | grep -o 'sha256:[0-9a-f]*' | head -n 1`,
		source)), "\n")
	limit.set(12*time.Second, func(request *http.Request) bool {
		isBlob := request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/blobs/")
		return isBlob && !strings.HasSuffix(request.URL.Path, config)
	})
	load := []string{"load", "registry://" + source, "--registry-plain-http", "--nodes", worker()}
	p.run(append(load, "--stall-timeout=8s")...).wantStatus(0, "has a rate limit")
	const layers = 3 // They are fetched side by side, and each waits as it is told to.
	wantEqual(t, "the refused pulls", limit.refusals(), layers)
	wantPodsToPrint(t, theLab.Cluster, source, "pulled", worker())

	limit.set(6*time.Hour, func(request *http.Request) bool { return request.URL.Path == "/v2/" })
	p.try(load...).wantStatus(1, "has a rate limit", "try again in", "docker login", "--offline")
}
