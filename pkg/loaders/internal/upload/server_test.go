package upload

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	inprocess "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// uploadServer is go-containerregistry's registry, with what that lacks: blobs that belong to a repository, and mounts.
type uploadServer struct {
	host string

	mu       sync.Mutex
	blobs    map[string][]byte // By PATH@DIGEST.
	requests []string          // Each is METHOD PATH.
}

// uploadFront stands before the registry. It returns true if it has answered the request itself.
type uploadFront func(w http.ResponseWriter, r *http.Request) bool

func startUploadServer(t *testing.T, front uploadFront) *uploadServer {
	t.Helper()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	s := &uploadServer{blobs: map[string][]byte{}}
	backend := inprocess.New(inprocess.WithBlobHandler(s), inprocess.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.Path)
		s.mu.Unlock()
		if front != nil && front(w, r) {
			return
		}
		if !s.answerForBlob(w, r) {
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.host = server.Listener.Addr().String()
	return s
}

// answerForBlob answers a mount that can be done, and a request for a blob that the repository lacks.
func (s *uploadServer) answerForBlob(w http.ResponseWriter, r *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	path, blob, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/blobs/")
	query := r.URL.Query()
	mountable := s.blobs[query.Get("from")+"@"+query.Get("mount")]
	switch {
	case mountable != nil:
		s.blobs[path+"@"+query.Get("mount")] = mountable
		w.WriteHeader(http.StatusCreated)
	case strings.HasPrefix(blob, "sha256:") && s.blobs[path+"@"+blob] == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		return false
	}
	return true
}

func (s *uploadServer) Get(_ context.Context, path string, blob v1.Hash) (io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return io.NopCloser(bytes.NewReader(s.blobs[blobKey(path, blob)])), nil
}

func (s *uploadServer) Put(_ context.Context, path string, blob v1.Hash, body io.ReadCloser) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[blobKey(path, blob)] = data
	return nil
}

// blobKey allows for the backend, which for an upload leaves "/blobs" on the repository's path.
func blobKey(path string, blob v1.Hash) string {
	return strings.TrimSuffix(path, "/blobs") + "@" + blob.String()
}

// takeRequests returns the requests since its last call that start with one of the prefixes.
func (s *uploadServer) takeRequests(prefixes ...string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return slices.DeleteFunc(requests, func(request string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(request, prefix) })
	})
}
