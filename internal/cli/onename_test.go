//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/pkg/loaders"
)

var engineImageID = digest.FromString("the engine's image")

// engineWithApp serves a Docker API whose one image is app:dev, and returns its address.
func engineWithApp(t *testing.T, created, tagged time.Time) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "engine") //nolint:usetesting // A socket's path has to be short.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	socket := filepath.Join(folder, "sock")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.47")
		switch {
		case strings.HasSuffix(r.URL.Path, "/_ping"):
		case strings.HasSuffix(r.URL.Path, "app:dev/json"):
			fmt.Fprintf(w, `{"Id": %q, "RepoTags": ["app:dev"], "Os": "linux", "Architecture": "amd64",
				"GraphDriver": {"Name": "overlay2"}, "Created": %q, "Metadata": {"LastTagTime": %q}}`,
				engineImageID, created.Format(time.RFC3339Nano), tagged.Format(time.RFC3339Nano))
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	_ = server.Listener.Close() // The socket takes its place.
	server.Listener = listener
	server.Start()
	t.Cleanup(server.Close)
	return "unix://" + socket
}

// wasmProject writes a project that builds app:dev with no engine, and a manifest that names it.
func wasmProject(t *testing.T) (folder string) {
	t.Helper()
	folder = t.TempDir()
	for name, text := range map[string]string{
		"devload.yaml": "images: [{name: app, wasm: {file: app.wasm}}]",
		"app.wasm":     "\x00asm\x01\x00\x00\x00",
		"pod.yaml":     `spec: {containers: [{image: "app:dev"}]}`,
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestEveryFormOfLoadTakesTheNewestBuildOfAName(t *testing.T) {
	t.Parallel()
	earlier, later, epoch := time.Now().Add(-time.Hour), time.Now().Add(time.Hour), time.Unix(0, 0)
	for name, c := range map[string]struct {
		created, tagged time.Time
		engineWins      bool
		reason          string
	}{
		"tagged earlier":             {earlier, earlier, false, "newer than the engine's"},
		"reproducible, tagged later": {epoch, later, true, "the engine's app:dev is loaded, since it is newer"},
		"podman, created later":      {later, time.Time{}, true, "the engine's app:dev is loaded, since it is newer"},
		"podman, reproducible":       {epoch, time.Time{}, false, "does not tell how old"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder, cluster := wasmProject(t), apiServer(t, serveOneNode)
			env := []string{
				"HOME=" + folder,
				"DEVLOAD_FILE=" + filepath.Join(folder, "devload.yaml"),
				"DOCKER_HOST=" + engineWithApp(t, c.created, c.tagged),
			}
			idFrom := func(args ...string) (id digest.Digest, stderr string) {
				stdout, stderr, _ := runApart(t, cluster, env, append(args, "-o", "json")...)
				var report loaders.Report
				if err := json.Unmarshal([]byte(stdout), &report); err != nil || len(report.Images) != 1 {
					t.Fatalf("%s printed %s%s", args, stdout, stderr)
				}
				return report.Images[0].ID, stderr
			}
			want, _ := idFrom("build")
			if c.engineWins {
				want = engineImageID
			}
			// No node can be reached, but the report still says which image was meant.
			for _, form := range []string{"app:dev", "--from-manifests=" + filepath.Join(folder, "pod.yaml")} {
				got, stderr := idFrom("load", form, "--via=exec", "--dry-run")
				if got != want {
					t.Errorf("load %s took %s, want %s", form, got, want)
				}
				if !strings.Contains(stderr, c.reason) {
					t.Errorf("load %s does not say %q: %s", form, c.reason, stderr)
				}
			}
		})
	}
}
