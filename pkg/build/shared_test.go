package build

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/pkg/clients"
)

func TestBuildsAndTheirBasesShareOneEngine(t *testing.T) {
	// The engine refuses everything but the ping with which each new client starts.
	var pings atomic.Int32
	docker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == "_ping" {
			pings.Add(1)
			return
		}
		http.NotFound(w, r)
	}))
	defer docker.Close()
	folder := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "PATH"} {
		t.Setenv(variable, folder)
	}
	t.Setenv("DOCKER_HOST", "tcp://"+docker.Listener.Addr().String())
	if err := os.WriteFile(filepath.Join(folder, "Dockerfile"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	targets := []Target{
		{Name: "api:dev", Dockerfile: &Dockerfile{Context: folder}},
		{Name: "worker:dev", Builder: &Go{Dir: folder, Base: "base:dev"}},
	}
	shared := clients.New(clients.Target{})
	defer shared.Close()

	for range 3 {
		_, err := Run(t.Context(), targets, Options{Clients: shared})
		for _, want := range []string{"build api:dev: ", `has no image "base:dev"`} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %v, want %q", err, want)
			}
		}
	}
	if pings.Load() != 1 {
		t.Errorf("%d clients, want 1", pings.Load())
	}
}
