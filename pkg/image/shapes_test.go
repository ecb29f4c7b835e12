package image

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"pgregory.net/rapid"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// twoImages returns the files of a:dev and b:dev, which share a layer, in either format.
func twoImages(legacy bool, depth int) imagetest.Files {
	if legacy {
		return imagetest.Files{
			"a.json": imagetest.Config("amd64", "base", "a"), "b.json": imagetest.Config("amd64", "base", "b"),
			"0/layer.tar": imagetest.Layer("base"),
			"1/layer.tar": imagetest.Layer("a"),
			"2/layer.tar": imagetest.Layer("b"),
			"manifest.json": imagetest.JSON([]ociarchive.DockerEntry{
				{Config: "a.json", RepoTags: []string{"a:dev"}, Layers: []string{"0/layer.tar", "1/layer.tar"}},
				{Config: "b.json", RepoTags: []string{"b:dev"}, Layers: []string{"0/layer.tar", "2/layer.tar"}},
			}),
		}
	}
	files := imagetest.Files{}
	nested := files.Image("amd64", "base", "a")
	for range depth {
		nested = files.Index(nested)
	}
	return files.Layout(imagetest.Named("a:dev", nested), imagetest.Named("b:dev", files.Image("amd64", "base", "b")))
}

func TestEntriesInAnyOrderAndIndexesAtAnyDepth(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		files := twoImages(rapid.Bool().Draw(rt, "legacy"), rapid.IntRange(0, maxIndexDepth).Draw(rt, "depth"))
		prefix := rapid.SampledFrom([]string{"", "./", "/"}).Draw(rt, "prefix")
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(files))).Draw(rt, "order") {
			header := &tar.Header{Name: prefix + name, Size: int64(len(files[name]))}
			_ = out.WriteHeader(header) // A Buffer cannot fail.
			_, _ = out.Write(files[name])
		}
		_ = out.Close()
		set, err := Open(t.Context(), Options{Stdin: &archive}, Source{From: "-"})
		if err != nil {
			rt.Fatal(err)
		}
		defer set.Close()
		for i, name := range []string{"a", "b"} {
			opened := set.Images[i]
			wantID := digest.FromBytes(imagetest.Config("amd64", "base", name))
			err := readAll(t, opened.Variants[0])
			if err != nil || opened.Typed != name+":dev" || opened.ID() != wantID {
				rt.Fatalf("%s opened as %+v: %v", name, opened, err)
			}
		}
	})
}

func TestEveryBlobIsCheckedAgainstItsDigest(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		for path := range twoImages(legacy, 1) {
			if !strings.HasPrefix(path, ocispec.ImageBlobsDir) && !strings.HasSuffix(path, "layer.tar") {
				continue // The format records no digest of this file.
			}
			files := twoImages(legacy, 1)
			files[path][len(files[path])/2] ^= 1
			images, err := openBytes(t, files.Tar())
			for i := 0; err == nil && i < len(images); i++ {
				err = readAll(t, images[i].Variants[0])
			}
			if problem.CodeOf(err) != problem.BadArchive || !strings.Contains(err.Error(), "corrupt") {
				t.Errorf("a changed bit in %s gives %v", path, err)
			}
		}
	}
}

func TestEntriesNeverBecomePaths(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	t.Setenv("TMPDIR", folder)
	outside := filepath.Join(folder, "outside.json")
	if err := os.WriteFile(outside, imagetest.Config("amd64"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, config := range []string{"outside.json", outside, "symbolic", "hard", "loop"} {
		var links bytes.Buffer
		for _, header := range []*tar.Header{
			{Name: "symbolic", Typeflag: tar.TypeSymlink, Linkname: outside},
			{Name: "hard", Typeflag: tar.TypeLink, Linkname: outside},
			{Name: "loop", Typeflag: tar.TypeSymlink, Linkname: "loop"},
		} {
			_ = tar.NewWriter(&links).WriteHeader(header) // A Buffer cannot fail.
		}
		files := imagetest.Files{
			"manifest.json": imagetest.JSON([]ociarchive.DockerEntry{{Config: config, RepoTags: []string{"app:dev"}}}),
			"written":       nil, "../written": nil, folder + "/written": nil,
		}
		archive := io.MultiReader(&links, bytes.NewReader(files.Tar()))
		_, err := Open(t.Context(), Options{Stdin: archive}, Source{From: "-"})
		if problem.CodeOf(err) != problem.BadArchive || !strings.Contains(err.Error(), "incomplete") {
			t.Errorf("the config %s gives %v", config, err)
		}
	}
	if left, _ := os.ReadDir(folder); len(left) != 1 {
		t.Errorf("the folder now holds %v", left)
	}
}
