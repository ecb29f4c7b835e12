package contract

import (
	"crypto/rand"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/testkit/imagetest"
)

// upstream is a third party's registry.
type upstream struct {
	*httptest.Server
	genuine http.Handler
	// front, if set, has answered in the registry's place when it returns true.
	front atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

// newUpstream returns a registry that has not started.
func newUpstream(t *testing.T) *upstream {
	t.Helper()
	silent := log.New(io.Discard, "", 0)
	u := &upstream{genuine: registry.New(registry.Logger(silent))}
	u.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if front := u.front.Load(); front == nil || !(*front)(w, r) {
			u.genuine.ServeHTTP(w, r)
		}
	}))
	u.Config.ErrorLog = silent
	t.Cleanup(u.Close)
	return u
}

func startUpstream(t *testing.T) *upstream {
	t.Helper()
	u := newUpstream(t)
	u.Start()
	return u
}

func (u *upstream) host() string { return u.Listener.Addr().String() }

func (u *upstream) answerWith(front func(http.ResponseWriter, *http.Request) bool) {
	u.front.Store(&front)
}

// answer gives a status to the requests that match. It asks for a long wait, so that none is tried again.
func (u *upstream) answer(status int, matches func(*http.Request) bool) {
	u.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		if !matches(r) {
			return false
		}
		w.Header().Set("Retry-After", "21600")
		w.WriteHeader(status)
		return true
	})
}

func pathHas(text string) func(*http.Request) bool {
	return func(r *http.Request) bool { return strings.Contains(r.URL.Path, text) }
}

// published is an image in a registry. Its containers print the message.
type published struct {
	name, message    string
	manifest, config digest.Digest
}

// publish gives REPOSITORY:1 a new image, whose top layer no cache has seen.
func (u *upstream) publish(t *testing.T, repository string, lower ...string) published {
	t.Helper()
	message, files := rand.Text(), imagetest.Files{}
	layers := append(lower, message) //nolint:gocritic // Callers do not use their slice again.
	manifest := files.Image("amd64", layers...)
	send := func(method, path string, body []byte) {
		request := httptest.NewRequestWithContext(t.Context(), method, "/v2/"+repository+path,
			strings.NewReader(string(body)))
		request.Header.Set("Content-Type", manifest.MediaType)
		answer := httptest.NewRecorder()
		u.genuine.ServeHTTP(answer, request)
		if answer.Code != http.StatusCreated {
			t.Fatalf("%s %s: %d %s", method, path, answer.Code, answer.Body)
		}
	}
	for _, blob := range files {
		if own := digest.FromBytes(blob); own == manifest.Digest {
			defer send(http.MethodPut, "/manifests/1", blob)
		} else {
			send(http.MethodPost, "/blobs/uploads/?digest="+own.String(), blob)
		}
	}
	return published{
		name: u.host() + "/" + repository + ":1", message: message,
		manifest: manifest.Digest, config: digest.FromBytes(imagetest.Config("amd64", layers...)),
	}
}

const (
	upstreamUser     = "me"
	upstreamPassword = "s3cret"
)

// requireLogin makes the requests that match need a password. The others get through with any or none.
func (u *upstream) requireLogin(matches func(*http.Request) bool) {
	u.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		if user == upstreamUser && password == upstreamPassword || r.URL.Path != "/v2/" && !matches(r) {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="upstream"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
}

// newHome gives a test that does not run in parallel an empty home, and so an empty cache.
func newHome(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("DOCKER_CONFIG", filepath.Join(home, ".docker"))
	t.Setenv("XDG_RUNTIME_DIR", filepath.Join(home, "run"))
	return home
}

// writeIn makes the folders too, and returns the file's path.
func writeIn(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o700))
	return path
}
