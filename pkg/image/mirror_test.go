//go:build linux

package image

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// The fetch runs in a process of its own, behind a proxy that lets nothing through to Docker Hub.
func TestEnginesMirrorsServeDockerHub(t *testing.T) {
	const variable = "IMAGE_ON_HUB"
	if image := os.Getenv(variable); image != "" {
		got := fetchWhole(t.Context(), image, Options{CacheSize: roomyCache})
		t.Logf("got %s and the error %v", got.id, got.err)
		return
	}
	u := startUpstream(t)
	image := u.publish("library/db:1")
	u.answerWith(func(w http.ResponseWriter, request *http.Request) bool {
		path, isBelowRoot := strings.CutPrefix(request.URL.Path, "/hub")
		if !isBelowRoot {
			w.WriteHeader(http.StatusNotFound)
		}
		request.URL.Path = path
		return !isBelowRoot
	})
	serve := func(handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server
	}
	var askedHub atomic.Bool
	proxy := serve(func(w http.ResponseWriter, _ *http.Request) {
		askedHub.Store(true)
		w.WriteHeader(http.StatusForbidden)
	})
	stopped := serve(nil)
	stopped.Close()
	parked := serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	empty := serve(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/v2/" {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	docker := serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Api-Version", "1.44")
		fmt.Fprintf(w, `{"RegistryConfig": {"Mirrors": [%q, %q, %q, %q]}}`,
			stopped.URL, parked.URL, empty.URL, u.URL+"/hub/")
	})
	fetch := func(name string) string {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+name, "DEVLOAD_ENGINE=docker",
			"DOCKER_HOST=tcp://"+docker.Listener.Addr().String(), "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
		printed, _ := child.CombinedOutput()
		return string(printed)
	}

	if got := fetch("db:1"); !strings.Contains(got, image.id.String()+" and the error <nil>") || askedHub.Load() {
		t.Errorf("want the mirror's image with no request to Docker Hub, got %s", got)
	}
	// A mirror may log in with credentials of its own, so what it serves is not known to be public.
	if public, _ := filepath.Glob(u.cache + "/../../../pulled-public-v1/blobs/sha256/*"); len(public) > 0 {
		t.Errorf("the public folder has %q", public)
	}
	if got := fetch("absent:1"); !askedHub.Load() || !strings.Contains(got, "mirror failed too") {
		t.Errorf("want Docker Hub to be asked for what the mirrors lack, got %s", got)
	}
}
