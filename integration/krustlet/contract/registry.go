package contract

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
)

// The pieces of an artifact. A blob's digest is not its hash, since krustlet never compares them.
const (
	config      = `"config":{"mediaType":"application/vnd.wasm.config.v1+json","digest":"sha256:config","size":2}`
	firstLayer  = `{"mediaType":"application/vnd.wasm.content.layer.v1+wasm","digest":"sha256:first","size":5}`
	secondLayer = `{"mediaType":"application/vnd.wasm.content.layer.v1+wasm","digest":"sha256:second","size":6}`
	content     = config + `,"layers":[` + firstLayer + `]`
	artifact    = `{"schemaVersion":2,` + content + `}`

	noSuchBlob = `{"errors":[{"code":"BLOB_UNKNOWN","message":"blob unknown"}]}`
	denied     = `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`
)

// front sees each request first, and reports whether it has answered.
type front func(w http.ResponseWriter, r *http.Request) bool

// registry serves one manifest under every name, also one that a real registry would not store.
type registry struct {
	*httptest.Server
	host string

	mu       sync.Mutex
	requests []string
}

func newRegistry(t *testing.T, manifest string, first front) *registry {
	t.Helper()
	s := &registry{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.Path)
		s.mu.Unlock()
		switch last := path.Base(r.URL.Path); {
		case first != nil && first(w, r):
		case isManifest(r):
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			w.Header().Set("Docker-Content-Digest", digest.FromString(manifest).String())
			fmt.Fprint(w, manifest)
		case last == "sha256:first" || last == "sha256:second":
			fmt.Fprint(w, strings.TrimPrefix(last, "sha256:"))
		case last != "v2":
			answer(w, http.StatusNotFound, noSuchBlob)
		}
	}))
	s.host, s.Config.ErrorLog = s.Listener.Addr().String(), log.New(io.Discard, "", 0)
	s.Config.SetKeepAlivesEnabled(false) // So that a closed registry always fails in the same way.
	t.Cleanup(s.Close)
	return s
}

func serve(t *testing.T, manifest string, first front) *registry {
	t.Helper()
	s := newRegistry(t, manifest, first)
	s.Start()
	return s
}

// serveTLS also returns the file of the registry's certificate.
func serveTLS(t *testing.T) (*registry, string) {
	t.Helper()
	s, file := newRegistry(t, artifact, nil), filepath.Join(t.TempDir(), "ca.pem")
	s.StartTLS()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
	if err := os.WriteFile(file, certificate, 0o644); err != nil {
		t.Fatal(err)
	}
	return s, file
}

// wantRequests checks the requests since the last call.
func (s *registry) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.requests, want) {
		t.Errorf("the requests were %q, want %q", s.requests, want)
	}
	s.requests = nil
}

func isManifest(r *http.Request) bool { return strings.Contains(r.URL.Path, "/manifests/") }

func answer(w http.ResponseWriter, status int, body string) bool {
	w.WriteHeader(status)
	fmt.Fprint(w, body)
	return true
}
