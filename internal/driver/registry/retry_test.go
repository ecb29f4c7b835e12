package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
)

// pipeListener connects a server and a client in memory, so that a test's clock can skip their waiting.
type pipeListener struct {
	accepted chan net.Conn
	close    func()
}

func (l pipeListener) Accept() (net.Conn, error) {
	connection, open := <-l.accepted
	if !open {
		return nil, net.ErrClosed
	}
	return connection, nil
}

func (l pipeListener) Close() error {
	l.close()
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// repositoryAt returns a repository that has no blobs and needs no login. The handler serves every other request.
func repositoryAt(t *testing.T, handler http.HandlerFunc) *Repository {
	t.Helper()
	accepted := make(chan net.Conn)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v2/":
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusNotFound)
		default:
			handler(w, r)
		}
	})}
	go func() { _ = server.Serve(pipeListener{accepted, sync.OnceFunc(func() { close(accepted) })}) }()
	t.Cleanup(func() { _ = server.Close() })
	base, err := newBaseTransport("localhost:5000", Options{})
	if err != nil {
		t.Fatal(err)
	}
	base.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		accepted <- far
		return watchedConn{near}, nil
	}
	base.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New(SpeaksPlainHTTP)
	}
	parsed, err := name.NewRepository("localhost:5000/app")
	if err != nil {
		t.Fatal(err)
	}
	repository := &Repository{name: parsed, base: base, credentials: authn.Anonymous}
	repository.loggedIn, err = repository.logIn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return repository
}

func serveAnything(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	switch r.Method {
	case http.MethodPost, http.MethodPatch:
		w.Header().Set("Location", "/upload")
		w.WriteHeader(http.StatusAccepted)
	case http.MethodPut:
		w.WriteHeader(http.StatusCreated)
	}
}

func pushBlob(ctx context.Context, r *Repository) error {
	blob := []byte("layer")
	return r.Upload(ctx, ocispec.Descriptor{Digest: digest.FromBytes(blob), Size: int64(len(blob))}, "", Bytes(blob))
}

func pullBlob(ctx context.Context, r *Repository) error {
	blob, err := r.Open(ctx, digest.FromString("layer"))
	if err != nil {
		return err
	}
	return blob.Close()
}

func TestRetryAfterIsHonoured(t *testing.T) {
	forms := map[string]func(header http.Header){
		"seconds": func(header http.Header) { header.Set("Retry-After", "60") },
		"date": func(header http.Header) {
			header.Set("Retry-After", time.Now().Add(time.Minute).UTC().Format(http.TimeFormat))
		},
		"date by a clock that is behind": func(header http.Header) {
			now := time.Now().Add(-time.Hour).UTC()
			header.Set("Date", now.Format(http.TimeFormat))
			header.Set("Retry-After", now.Add(time.Minute).Format(http.TimeFormat))
		},
	}
	transfers := map[string]func(context.Context, *Repository) error{"push": pushBlob, "pull": pullBlob}
	for form, askToWait := range forms {
		for direction, transfer := range transfers {
			synctest.Test(t, func(t *testing.T) {
				lifted, refused := time.Now().Add(time.Minute), 0
				repository := repositoryAt(t, func(w http.ResponseWriter, r *http.Request) {
					if !time.Now().Before(lifted) {
						serveAnything(w, r)
						return
					}
					refused++
					askToWait(w.Header())
					w.WriteHeader(http.StatusTooManyRequests)
				})
				if err := transfer(t.Context(), repository); err != nil || refused != 1 {
					t.Errorf("a %s told to wait by %s was refused %d times, and gave %v", direction, form, refused, err)
				}
			})
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for _, test := range []struct {
		status     int
		retryAfter string
		requests   int
		want       string
	}{
		{http.StatusTooManyRequests, "", attempts, "has a rate limit (POST"},
		{http.StatusTooManyRequests, "soon", attempts, "try again later, or run `docker login localhost:5000`"},
		{http.StatusTooManyRequests, "21600", 1, "try again in 6h0m0s"},
		{http.StatusTooManyRequests, "50", 3, "try again in 50s"},
		{http.StatusServiceUnavailable, "600", 1, "is unavailable"},
		{http.StatusRequestEntityTooLarge, "", 1, "too large for the registry"},
		{http.StatusBadRequest, "", 1, "rejects the request"},
		{http.StatusMethodNotAllowed, "", 1, "read-only"},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			repository := repositoryAt(t, func(w http.ResponseWriter, _ *http.Request) {
				requests++
				w.Header().Set("Retry-After", test.retryAfter)
				w.WriteHeader(test.status)
			})
			err := pushBlob(t.Context(), repository)
			text := fmt.Sprint(err)
			if !strings.Contains(text, test.want) || strings.Contains(text, "check that the registry runs") {
				t.Errorf("%+v gave: %s", test, text)
			}
			if requests != test.requests || problem.CodeOf(err) != problem.RegistryUnreachable {
				t.Errorf("%+v took %d requests, and has the code %s", test, requests, problem.CodeOf(err))
			}
		})
	}
}
