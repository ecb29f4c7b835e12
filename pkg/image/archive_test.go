package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func openBytes(t *testing.T, archive []byte) ([]*Image, error) {
	t.Helper()
	set, err := Open(t.Context(), Options{}, Source{From: imagetest.Save(t, archive)})
	if err != nil {
		return nil, err
	}
	t.Cleanup(set.Close)
	return set.Images, nil
}

func mustOpen(t *testing.T, archive []byte) []*Image {
	t.Helper()
	images, err := openBytes(t, archive)
	if err != nil {
		t.Fatal(err)
	}
	return images
}

// archiveOf packs the files, with the root under the name app:dev.
func archiveOf(files imagetest.Files, root ocispec.Descriptor) []byte {
	return files.Layout(imagetest.Named("app:dev", root)).Tar()
}

// isProblem reports whether an error has the code, and the words in its message.
func isProblem(err error, code problem.Code, words string) bool {
	return problem.CodeOf(err) == code && strings.Contains(err.Error(), words)
}

// readAll reads every layer as a node would, and checks it against the config.
func readAll(t *testing.T, variant *Variant) error {
	t.Helper()
	content, err := variant.FetchAll(t.Context())
	if err != nil {
		return err
	}
	for position, diffID := range variant.DiffIDs {
		stream, err := content.Open(t.Context(), position)
		if err != nil {
			return err
		}
		packed, err := io.ReadAll(stream)
		_ = stream.Close()
		if err != nil {
			return err
		}
		compression := ociarchive.LabelledCompression(content.Layers[position].MediaType)
		plain, err := compression.Decompress(bytes.NewReader(packed))
		if err != nil {
			return err
		}
		if got, err := digest.FromReader(plain); got != diffID {
			return fmt.Errorf("layer %d unpacks to %s: %w", position, got, err)
		}
	}
	return nil
}

func linux(architecture string) ocispec.Platform {
	return ocispec.Platform{OS: "linux", Architecture: architecture}
}

func TestIndexWithAbsentPlatformsAndAttestations(t *testing.T) {
	files := imagetest.Files{}
	amd, arm := files.Image("amd64", "a"), files.Image("arm64", "b")
	absent := imagetest.Files{}.Image("s390x", "c")
	attestation := files.Image("amd64", "provenance")
	attestation.Annotations = map[string]string{attestationMark: "attestation-manifest"}
	opened := mustOpen(t, archiveOf(files, files.Index(attestation, absent, files.Index(arm, amd))))[0]
	if len(opened.Variants) != 2 {
		t.Fatalf("%d variants, want 2", len(opened.Variants))
	}
	chosen, err := opened.For(linux("riscv64"), linux("arm64"), linux("amd64"))
	if err != nil || chosen.ID != digest.FromBytes(imagetest.Config("arm64", "b")) {
		t.Errorf("the fallback chose %+v, %v", chosen, err)
	}
	_, err = opened.For(linux("s390x"))
	if !isProblem(err, problem.PlatformMismatch, "for linux/arm64, linux/amd64, not for linux/s390x") {
		t.Errorf("a missing platform gives %v", err)
	}
	sideBySide := mustOpen(t, files.Layout(imagetest.Named("app:dev", amd), imagetest.Named("app:dev", arm)).Tar())
	if len(sideBySide) != 1 || sideBySide[0].Ref() != opened.Ref() {
		t.Errorf("the reference depends on the index: %s and %s", sideBySide[0].Ref(), opened.Ref())
	}
}

func TestLegacyArchiveWithLinkedRepeatedAndCompressedLayers(t *testing.T) {
	packed := imagetest.Files{
		"config.json": imagetest.Config("amd64", "a", "b", "a"),
		"1/layer.tar": imagetest.Layer("a"),
		"2.tar.gz":    imagetest.Gzip(imagetest.Layer("b")),
		"manifest.json": imagetest.JSON([]ociarchive.DockerEntry{{
			Config:   "config.json",
			RepoTags: []string{"app:a", "app:b"},
			Layers:   []string{"./1/layer.tar", "2.tar.gz", "3/layer.tar"},
		}}),
	}.Tar()
	var link bytes.Buffer
	header := &tar.Header{Name: "3/layer.tar", Typeflag: tar.TypeSymlink, Linkname: "../1/layer.tar"}
	if err := tar.NewWriter(&link).WriteHeader(header); err != nil {
		t.Fatal(err)
	}
	images := mustOpen(t, slices.Concat(link.Bytes(), packed))
	if len(images) != 2 || images[1].Name != "docker.io/library/app:b" {
		t.Fatalf("the images are %+v", images)
	}
	if err := readAll(t, images[0].Variants[0]); err != nil {
		t.Error(err)
	}
}

func TestCompressionThatDiffersFromItsLabel(t *testing.T) {
	files := imagetest.Files{}
	manifest := files.Blob(ocispec.MediaTypeImageManifest, imagetest.JSON(ocispec.Manifest{
		Config: files.Blob(ocispec.MediaTypeImageConfig, imagetest.Config("amd64", "a", "b")),
		Layers: []ocispec.Descriptor{
			files.Blob(ocispec.MediaTypeImageLayerZstd, imagetest.Layer("a")),
			files.Blob(ocispec.MediaTypeImageLayer, imagetest.Gzip(imagetest.Layer("b"))),
		},
	}))
	if err := readAll(t, mustOpen(t, archiveOf(files, manifest))[0].Variants[0]); err != nil {
		t.Error(err)
	}
}

func TestNoTruncationGoesUnnoticed(t *testing.T) {
	whole := imagetest.Archive("app:dev", "a", "b").Tar()
	lastNeeded := bytes.LastIndex(whole, []byte(`"manifests"`))
	for length := 0; length < lastNeeded; length += 128 {
		if _, err := openBytes(t, whole[:length]); problem.CodeOf(err) != problem.BadArchive {
			t.Errorf("cut at %d of %d bytes: %v", length, len(whole), err)
		}
	}
	packed := imagetest.Gzip(whole)
	if _, err := openBytes(t, packed[:len(packed)-4]); err == nil || !strings.Contains(err.Error(), "truncated") {
		t.Errorf("a cut gzip stream gives %v", err)
	}
}

func TestDamagedLayerIsNeverReadToItsEnd(t *testing.T) {
	layer := imagetest.Gzip(imagetest.Layer("a"))
	path := ociarchive.BlobPath(digest.FromBytes(layer))
	for fault, damage := range map[string]func(imagetest.Files){
		"corrupt":   func(f imagetest.Files) { f[path][len(layer)-1]++ },
		"cut short": func(f imagetest.Files) { f[path] = f[path][1:] },
		"missing":   func(f imagetest.Files) { delete(f, path) },
	} {
		files := imagetest.Archive("app:dev", "a")
		damage(files)
		err := readAll(t, mustOpen(t, files.Tar())[0].Variants[0])
		if !isProblem(err, problem.BadArchive, fault) {
			t.Errorf("a layer that is %s gives %v", fault, err)
		}
	}
}

func TestLayoutFolderCannotReachOutside(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "layout")
	entry := ociarchive.DockerEntry{Config: "../config.json", RepoTags: []string{"app:dev"}}
	for name, data := range map[string][]byte{
		"../config.json": imagetest.Config("amd64"),
		"manifest.json":  imagetest.JSON([]ociarchive.DockerEntry{entry}),
	} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err := Open(t.Context(), Options{}, Source{From: folder})
	if err == nil || !strings.Contains(err.Error(), "escapes") {
		t.Errorf("a path out of the folder gives %v", err)
	}
}

func TestNamesMustBeClear(t *testing.T) {
	files := imagetest.Files{}
	a, b := files.Image("amd64", "a"), files.Image("amd64", "b")
	sameName := files.Layout(imagetest.Named("app", a), imagetest.Named("app:latest", b)).Tar()
	for want, source := range map[string]Source{
		"has no name":          {From: imagetest.Save(t, files.Layout(a).Tar())},
		"holds several images": {From: imagetest.Save(t, files.Layout(a, b).Tar()), As: "app:dev"},
		"are both called":      {From: imagetest.Save(t, sameName)},
		"no standard input":    {From: "-"},
	} {
		if _, err := Open(t.Context(), Options{}, source); !isProblem(err, problem.Usage, want) {
			t.Errorf("got %v, want a usage error with %q", err, want)
		}
	}
}
