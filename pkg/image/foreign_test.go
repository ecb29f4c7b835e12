package image

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// inEmptyFolder lets a test use relative names, which could also be image names. No engine answers.
func inEmptyFolder(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("DOCKER_HOST", "unix:///nonexistent")
}

func wantRefusal(t *testing.T, from string, data []byte, code problem.Code, parts ...string) {
	t.Helper()
	if from != "-" {
		if err := os.WriteFile(from, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err := Open(t.Context(), Options{Stdin: bytes.NewReader(data)}, Source{From: from})
	if problem.CodeOf(err) != code {
		t.Fatalf("%s gives %v, want the code %s", from, err, code)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%s gives %q, which lacks %q", from, err, part)
		}
	}
}

func TestForeignPackingIsNamed(t *testing.T) {
	for fix, command := range map[string][]string{
		"xz -dc":    {"xz"},
		"bzip2 -dc": {"bzip2"},
		"lz4 -dc":   {"lz4", "-c"},
		"unzip":     {"zip", "-q"},
	} {
		t.Run(command[0], func(t *testing.T) {
			if _, err := exec.LookPath(command[0]); err != nil {
				if os.Getenv("CI") == "true" && runtime.GOOS == "linux" {
					t.Fatal(err)
				}
				t.Skip(err)
			}
			inEmptyFolder(t)
			pack := exec.CommandContext(t.Context(), command[0], command[1:]...)
			pack.Stdin = bytes.NewReader(imagetest.Archive("app:dev", "a").Tar())
			packed, err := pack.Output()
			if err != nil {
				t.Fatal(err)
			}
			for _, from := range []string{"app.tar." + command[0], "app", "./app", "-"} {
				wantRefusal(t, from, packed, problem.BadArchive, command[0], "`"+fix+" FILE")
			}
			wantRefusal(t, "inside-gzip", imagetest.Gzip(packed), problem.BadArchive, "`"+fix+" FILE")
		})
	}
}

func TestFileThatIsNoImageIsNamed(t *testing.T) {
	inEmptyFolder(t)
	for what, data := range map[string]string{
		"use `devload load --from-manifests`": "apiVersion: v1\nkind: Pod\n",
		"a program":                           "\x7fELF\x02\x01\x01",
		"PowerShell":                          "\xff\xfeb\x00l\x00",
		"nor in any format":                   strings.Repeat("\x01\x00\xfe", 400),
		"empty":                               "",
		"is text, not a tar":                  strings.Repeat("é", 400),
	} {
		wantRefusal(t, "./app", []byte(data), problem.BadArchive, what)
		wantRefusal(t, "app.tar.br", []byte(data), problem.BadArchive, what)
		wantRefusal(t, "-", []byte(data), problem.BadArchive, what)
		// Such a file does not shadow an image, so the engine is asked too.
		wantRefusal(t, "app", []byte(data), problem.EngineUnreachable, what, "as the name of an image")
	}
	wantRefusal(t, "-", []byte("\x00asm\x01\x00\x00\x00"), problem.BadArchive, "wasm binary", "path")
	twice := imagetest.Gzip(imagetest.Gzip(imagetest.Layer("a")))
	wantRefusal(t, "twice", twice, problem.BadArchive, "compressed twice")
}

func TestLayerInAForeignCompressionIsNamed(t *testing.T) {
	entry := ociarchive.DockerEntry{Config: "config.json", RepoTags: []string{"app:dev"}, Layers: []string{"layer"}}
	archive := imagetest.Files{
		"config.json":   imagetest.Config("amd64", "a"),
		"layer":         []byte("\xfd7zXZ\x00"),
		"manifest.json": imagetest.JSON([]ociarchive.DockerEntry{entry}),
	}
	err := readAll(t, mustOpen(t, archive.Tar())[0].Variants[0])
	if err == nil || !strings.Contains(err.Error(), "compressed with xz") {
		t.Errorf("the layer gives %v", err)
	}
}
