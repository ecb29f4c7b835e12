package registry

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
)

// openOnLoopback names the handler's server localhost. As 127.0.0.1, the same server is another, private host.
func openOnLoopback(t *testing.T, handler func(w http.ResponseWriter, r *http.Request, otherHost string)) *Repository {
	t.Helper()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			handler(w, r, "http://"+strings.Replace(r.Host, "localhost", "127.0.0.1", 1))
		}
	}))
	t.Cleanup(server.Close)
	host := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	repository, err := Open(t.Context(), host+"/app", Push, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(repository.Close)
	return repository
}

func TestBlobsMayBeInALocalObjectStore(t *testing.T) {
	repository := openOnLoopback(t, func(w http.ResponseWriter, r *http.Request, otherHost string) {
		if r.URL.Path != "/bucket" {
			http.Redirect(w, r, otherHost+"/bucket", http.StatusTemporaryRedirect)
		}
	})
	if err := pullBlob(t.Context(), repository); err != nil {
		t.Errorf("a pull gave %v", err)
	}
	if err := pushBlob(t.Context(), repository); err != nil {
		t.Errorf("a push of a blob that is there gave %v", err)
	}
}

func TestUploadToAnotherPrivateHostNamesTheFix(t *testing.T) {
	repository := openOnLoopback(t, func(w http.ResponseWriter, r *http.Request, otherHost string) {
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("Location", otherHost+"/upload")
		w.WriteHeader(http.StatusAccepted)
	})
	if err := pushBlob(t.Context(), repository); !strings.Contains(fmt.Sprint(err), "name the registry by that") {
		t.Errorf("got %v", err)
	}
}

func TestRedirectsEndAndTheirSignatureIsNotPrinted(t *testing.T) {
	repository := openOnLoopback(t, func(w http.ResponseWriter, r *http.Request, _ string) {
		http.Redirect(w, r, "/again?signature=s3cret", http.StatusTemporaryRedirect)
	})
	for _, err := range []error{pushBlob(t.Context(), repository), pullBlob(t.Context(), repository)} {
		text := fmt.Sprint(err)
		if !strings.Contains(text, "10 redirects") || strings.Contains(text, "s3cret") {
			t.Errorf("got %v", err)
		}
		if problem.CodeOf(err) != problem.RegistryUnreachable {
			t.Errorf("%v has the code %s", err, problem.CodeOf(err))
		}
	}
}

func TestBrokenDownloadIsResumed(t *testing.T) {
	const blob = "first half, second half"
	for name, serveRest := range map[string]http.HandlerFunc{
		"with Range": func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(blob))
		},
		"without": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, blob) },
	} {
		repository := openOnLoopback(t, func(w http.ResponseWriter, r *http.Request, _ string) {
			if r.Header.Get("Range") != "" {
				serveRest(w, r)
				return
			}
			w.Header().Set("Content-Length", fmt.Sprint(len(blob)))
			fmt.Fprint(w, blob[:10])
		})
		stream, err := repository.Open(t.Context(), digest.FromString(blob))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(stream)
		_ = stream.Close()
		if string(got) != blob || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestManifestOfUnknownLengthIsRead(t *testing.T) {
	repository := openOnLoopback(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		_ = http.NewResponseController(w).Flush() // The headers leave before the length is known.
		fmt.Fprint(w, "{}")
	})
	if manifest, err := repository.Manifest(t.Context(), "1"); string(manifest) != "{}" || err != nil {
		t.Errorf("got %q, %v", manifest, err)
	}
}

func TestLoginPageConfirmsNoDigest(t *testing.T) {
	repository := openOnLoopback(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		fmt.Fprint(w, "<html>Please log in")
	})
	if got, err := repository.DigestOf(t.Context(), digest.FromString("{}").String()); got != "" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFailedUploadStartsAgain(t *testing.T) {
	var bodies atomic.Int32
	repository := openOnLoopback(t, func(w http.ResponseWriter, r *http.Request, _ string) {
		switch {
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusNotFound)
		case r.ContentLength != 0 && bodies.Add(1) == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			serveAnything(w, r)
		}
	})
	if err := pushBlob(t.Context(), repository); err != nil || bodies.Load() != 2 {
		t.Errorf("the blob was sent %d times, and the upload gave %v", bodies.Load(), err)
	}
}

// A project's own domain may redirect to a public registry, which gives a token to anybody.
func TestRedirectToAnotherRegistryCarriesNoLogin(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch sent := r.Header.Get("Authorization"); {
		case sent == "Bearer anybody":
			fmt.Fprint(w, "{}")
		case sent != "":
			t.Errorf("the other host got %q for %s", sent, r.URL.Path)
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"token": "anybody"}`)
		default:
			askForToken(w, r)
		}
	}))
	t.Cleanup(other.Close)
	first := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && password == "s3cret":
			fmt.Fprint(w, `{"token": "member"}`)
		case r.Header.Get("Authorization") == "Bearer member":
			http.Redirect(w, r, other.URL+r.URL.Path, http.StatusTemporaryRedirect)
		default:
			askForToken(w, r)
		}
	}))
	t.Cleanup(first.Close)
	host := strings.Replace(first.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	login := base64.StdEncoding.EncodeToString([]byte("me:s3cret"))
	t.Setenv("DOCKER_AUTH_CONFIG", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, login))
	repository, err := Open(t.Context(), host+"/app", Pull, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer repository.Close()
	if manifest, err := repository.Manifest(t.Context(), "1"); string(manifest) != "{}" || err != nil {
		t.Errorf("got %q, %v", manifest, err)
	}
}

func askForToken(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host))
	w.WriteHeader(http.StatusUnauthorized)
}
