package delta

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/image"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// emptyIndex moves the user's cache, and the spare one, to a temporary folder.
func emptyIndex(t *testing.T) *Index {
	t.Helper()
	folder := t.TempDir()
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LOCALAPPDATA", "TMPDIR", "TMP"} {
		t.Setenv(name, folder)
	}
	return &Index{}
}

// manyFiles are enough for a delta to pay.
func manyFiles() imagetest.Files {
	files := imagetest.Files{}
	for i := range 400 {
		files[fmt.Sprint("file", i)] = fmt.Append(nil, "content ", i)
	}
	return files
}

func blobOf(layer []byte) layertar.Blob {
	return layertar.Blob{Reader: bytes.NewReader(layer), Size: int64(len(layer)), DiffID: digest.FromBytes(layer)}
}

func diffIDsOf(layers [][]byte) []digest.Digest {
	var diffIDs []digest.Digest
	for _, layer := range layers {
		diffIDs = append(diffIDs, digest.FromBytes(layer))
	}
	return diffIDs
}

// newMaker saves an image of these layers in the folder. It has fetched none, as if the node had them all.
func newMaker(t *testing.T, index *Index, folder string, layers [][]byte) (_ *Maker, closeImage func()) {
	t.Helper()
	files := imagetest.Files{}
	path := filepath.Join(folder, "image.tar")
	files.Layout(imagetest.Named("app:dev", files.ImageOfTars("amd64", layers...)))
	check(t, os.WriteFile(path, files.Tar(), 0o600))
	set, err := image.Open(t.Context(), image.Options{}, image.Source{From: path})
	check(t, err)
	variant := set.Images[0].Variants[0]
	content, err := variant.Fetch(t.Context(), nil)
	check(t, err)
	return index.NewMaker(variant, content, nil), set.Close
}

func tarOf(t *testing.T, made *layertar.Delta) []byte {
	t.Helper()
	var packed bytes.Buffer
	check(t, made.Copy(&packed))
	if digest.FromBytes(packed.Bytes()) != made.Digest {
		t.Fatal("the delta does not have its digest")
	}
	plain, err := gzip.NewReader(&packed)
	check(t, err)
	layer, err := io.ReadAll(plain)
	check(t, err)
	if digest.FromBytes(layer) != made.DiffID {
		t.Fatal("the delta does not have its diff ID")
	}
	return layer
}
