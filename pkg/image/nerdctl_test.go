//go:build unix

package image

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/testkit/imagetest"
)

// withNerdctl stands in for a nerdctl that has app:dev with the layer a, and whose `save` runs that script.
// The output's format follows containerd/nerdctl: pkg/cmd/image/list.go and pkg/inspecttypes/native/image.go.
func withNerdctl(t *testing.T, save string) {
	t.Helper()
	const name = "docker.io/library/app:dev"
	script := fmt.Sprintf(`#!/bin/sh
case "$1 $2" in
"namespace ls") echo default ;;
"image ls") echo '{"Name": %[1]q, "Digest": %[2]q, "Platform": "linux/amd64"}' ;;
"image inspect") echo '[{"Image": {"Name": %[1]q}, "ImageConfigDesc": {"digest": %[3]q},
	"ImageConfig": {"os": "linux", "architecture": "amd64"}}]' ;;
save*) %[4]s ;;
esac
`, name, imagetest.Files{}.Image("amd64", "a").Digest, digest.FromBytes(imagetest.Config("amd64", "a")), save)
	folder := t.TempDir()
	must(t, os.WriteFile(filepath.Join(folder, "nerdctl"), []byte(script), 0o700))
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
	t.Setenv("DEVLOAD_ENGINE", "nerdctl")
}

func TestNerdctlExportThatIsCutShortOnce(t *testing.T) {
	archive := imagetest.Save(t, imagetest.Archive("app:dev", "a").Tar())
	withNerdctl(t, fmt.Sprintf(`if mkdir '%[1]s.tried'; then head -c 2048 '%[1]s'; else cat '%[1]s'; fi`, archive))
	must(t, readAll(t, openFirstVariant(t, "app:dev")))
}

func TestNerdctlExportOfAnotherImage(t *testing.T) {
	withNerdctl(t, "cat '"+imagetest.Save(t, imagetest.Archive("app:dev", "b").Tar())+"'")
	_, err := Open(t.Context(), Options{}, Source{From: "app:dev"})
	if err == nil || !strings.Contains(err.Error(), "another image") {
		t.Errorf("got %v", err)
	}
}

func TestIDsNeedNoExport(t *testing.T) {
	withNerdctl(t, "exit 1")
	set, err := Open(t.Context(), Options{IDsOnly: true}, Source{From: "app:dev"})
	must(t, err)
	defer set.Close()
	if want := digest.FromBytes(imagetest.Config("amd64", "a")); set.Images[0].ID() != want {
		t.Errorf("the ID is %s, want %s", set.Images[0].ID(), want)
	}
}
