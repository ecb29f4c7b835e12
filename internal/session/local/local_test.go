//go:build unix

package local

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/image"
)

const appName = "docker.io/library/app:dev"

var appID = digest.FromString("config")

// withNerdctl stands in for a nerdctl that has app:dev, and that fails every export.
func withNerdctl(t *testing.T) {
	t.Helper()
	script := fmt.Sprintf(`#!/bin/sh
case "$1 $2" in
"namespace ls") echo default ;;
"image ls") echo '{"Name": %[1]q, "Digest": %[2]q, "Platform": "linux/amd64"}' ;;
"image inspect") echo '[{"Image": {"Name": %[1]q}, "ImageConfigDesc": {"digest": %[3]q},
	"ImageConfig": {"os": "linux", "architecture": "amd64"}}]' ;;
save*) exit 1 ;;
esac
`, appName, digest.FromString("manifest"), appID)
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "nerdctl"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
	t.Setenv("DEVLOAD_ENGINE", "nerdctl")
}

func resolverOf(t *testing.T, builds ...record.Build) *Resolver {
	t.Helper()
	connections := clients.New(clients.Target{})
	t.Cleanup(connections.Close)
	return &Resolver{clients: connections, builds: builds}
}

func TestComparingIDsNeedsNoExport(t *testing.T) {
	withNerdctl(t)
	here := List(t.Context(), resolverOf(t))
	defer here.Close()
	if !here.Matches(t.Context(), appName, appID.String()) {
		t.Error("the image does not match its own ID")
	}
}

func TestOnlyAListedImageThatDoesNotOpenHasAFailure(t *testing.T) {
	withNerdctl(t)
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "TMPDIR"} {
		t.Setenv(variable, t.TempDir())
	}
	here := List(t.Context(), resolverOf(t, record.Build{Name: "gone:dev", Source: cache.Prefix + appID.String()}))
	defer here.Close()
	for name, want := range map[image.Name]bool{
		"docker.io/library/gone:dev":  true,
		"docker.io/library/never:dev": false,
		appName:                       false,
	} {
		err := here.Failure(t.Context(), name)
		failed := err != nil
		if failed != want {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
