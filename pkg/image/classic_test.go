//go:build linux

package image

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/testkit/imagetest"
)

// serveClassicEngine serves one image of two layers on a local socket, and counts the pushes, which all fail.
func serveClassicEngine(t *testing.T, product, kernel string) *atomic.Int32 {
	t.Helper()
	var pushes atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch filepath.Base(r.URL.Path) {
		case "version":
			fmt.Fprintf(w, `{"Platform": {"Name": %q}, "Components": [{"Details": {"KernelVersion": %q}}]}`,
				product, kernel)
		case "json":
			fmt.Fprintf(w, `{"Id": %q, "RepoTags": ["app:dev"], "GraphDriver": {"Name": "overlay2"}, `+
				`"RootFS": {"Layers": [%q, %q]}}`,
				digest.FromBytes(imagetest.Config("amd64", "a", "b")),
				digest.FromBytes(imagetest.Layer("a")), digest.FromBytes(imagetest.Layer("b")))
		case "get":
			_, _ = w.Write(imagetest.Archive("app:dev", "a", "b").Tar())
		case "push":
			pushes.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	must(t, err)
	must(t, server.Listener.Close())
	server.Listener = listener
	server.Start()
	t.Cleanup(server.Close)
	t.Setenv("DOCKER_HOST", "unix://"+socket)
	return &pushes
}

func TestNoPushFromAVirtualMachine(t *testing.T) {
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	must(t, err)
	ownKernel := strings.TrimSpace(string(release))
	for name, each := range map[string]struct {
		product, kernel string
		pushes          int32
	}{
		"here": {"Docker Engine - Community", ownKernel, 1},
		"vm":   {"linux/arm64/fedora-41", "6.12.13-200.fc41.aarch64", 0},
		"wsl":  {"Docker Desktop 4.40.0 (187762)", ownKernel, 0},
	} {
		t.Run(name, func(t *testing.T) {
			pushes := serveClassicEngine(t, each.product, each.kernel)
			_, err := openFirstVariant(t, "app:dev").Fetch(t.Context(), []int{1})
			must(t, err)
			if pushes.Load() != each.pushes {
				t.Errorf("%d pushes, want %d", pushes.Load(), each.pushes)
			}
		})
	}
}
