//go:build unix

package image

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// linkedFolder makes a folder in which each file is a link to a file elsewhere, as in Bazel's sandbox.
func linkedFolder(t *testing.T, files imagetest.Files) string {
	t.Helper()
	folder := t.TempDir()
	for name, data := range files {
		link := filepath.Join(folder, name)
		must(t, os.MkdirAll(filepath.Dir(link), 0o700))
		must(t, os.Symlink(imagetest.Save(t, data), link))
	}
	return folder
}

func openFirstVariant(t *testing.T, from string) *Variant {
	t.Helper()
	set, err := Open(t.Context(), Options{}, Source{From: from})
	must(t, err)
	t.Cleanup(set.Close)
	return set.Images[0].Variants[0]
}

func TestLayoutOfLinks(t *testing.T) {
	variant := openFirstVariant(t, linkedFolder(t, imagetest.Archive("app:dev", "a", "b")))
	if want := digest.FromBytes(imagetest.Config("amd64", "a", "b")); variant.ID != want {
		t.Errorf("the ID is %s, want %s", variant.ID, want)
	}
	must(t, readAll(t, variant))
}

func TestLinkToAnotherFileGivesNoneOfItsBytes(t *testing.T) {
	const size = 1 << 20 // Far more than one read takes.
	files := imagetest.Files{}
	layer := files.Blob(ocispec.MediaTypeImageLayer, make([]byte, size))
	manifest := files.Blob(ocispec.MediaTypeImageManifest, imagetest.JSON(ocispec.Manifest{
		Config: files.Blob(ocispec.MediaTypeImageConfig, imagetest.Config("amd64", "a")),
		Layers: []ocispec.Descriptor{layer},
	}))
	files[ociarchive.BlobPath(layer.Digest)] = []byte(strings.Repeat("s", size))
	variant := openFirstVariant(t, linkedFolder(t, files.Layout(imagetest.Named("app:dev", manifest))))

	content, err := variant.FetchAll(t.Context())
	must(t, err)
	var received strings.Builder
	err = content.Copy(t.Context(), &received, 0)
	if err == nil || !strings.Contains(err.Error(), "corrupt") || received.Len() > 0 {
		t.Errorf("%d bytes were passed on, and the error is %v", received.Len(), err)
	}
}

func TestLinkToNoRegularFile(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	layerPath := ociarchive.BlobPath(digest.FromBytes(imagetest.Gzip(imagetest.Layer("a"))))
	for target, want := range map[string]string{
		pipe:           "not a regular file",
		"/dev/zero":    "not a regular file",
		t.TempDir():    "not a regular file",
		pipe + "-gone": "missing",
	} {
		folder := linkedFolder(t, imagetest.Archive("app:dev", "a"))
		must(t, os.Remove(filepath.Join(folder, layerPath)))
		must(t, os.Symlink(target, filepath.Join(folder, layerPath)))
		content, err := openFirstVariant(t, folder).FetchAll(t.Context())
		if err == nil {
			err = content.Copy(t.Context(), io.Discard, 0)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a link to %s gives %v, want %q", target, err, want)
		}
	}
}

// No digest vouches for the config that manifest.json names, even if its path looks like one.
func TestDockerManifestFollowsNoLinkOut(t *testing.T) {
	config := ociarchive.BlobPath(digest.FromString("anything"))
	folder := linkedFolder(t, imagetest.Files{config: []byte(`{"auths": {}}`)})
	entries := imagetest.JSON([]ociarchive.DockerEntry{{Config: config, RepoTags: []string{"app:dev"}}})
	must(t, os.WriteFile(filepath.Join(folder, "manifest.json"), entries, 0o600))
	_, err := Open(t.Context(), Options{}, Source{From: folder})
	if err == nil || !strings.Contains(err.Error(), "escapes") {
		t.Errorf("a link out of the folder gives %v", err)
	}
}
