package image

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/captest"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func pastTheLimits() map[string][]byte {
	nested := imagetest.Files{}
	entry := nested.Image("amd64")
	for range maxIndexDepth + 1 {
		entry = nested.Index(entry)
	}
	wide, entries := imagetest.Files{}, []ocispec.Descriptor{}
	for i := range maxManifests + 1 {
		entries = append(entries, wide.Blob(ocispec.MediaTypeImageIndex, []byte(`{"n":`+strconv.Itoa(i)+`}`)))
	}
	var many bytes.Buffer
	archive := tar.NewWriter(&many)
	for i := range ociarchive.MaxEntries + 1 {
		_ = archive.WriteHeader(&tar.Header{Name: strconv.Itoa(i)})
	}
	// Each of these keeps to the limits for a single document, but lists the same large document many times.
	padded := append(imagetest.Config("amd64"), bytes.Repeat([]byte(" "), 1<<20)...)
	shared := imagetest.Files{}
	paddedConfig := shared.Blob(ocispec.MediaTypeImageConfig, padded)
	large := shared.Blob(ocispec.MediaTypeImageManifest, imagetest.JSON(ocispec.Manifest{Config: paddedConfig}))
	squared := maps.Clone(wide)
	legacy := func(config []byte, entries ...ociarchive.DockerEntry) []byte {
		return imagetest.Files{"c": config, "manifest.json": imagetest.JSON(entries)}.Tar()
	}
	repeat := func(entry ocispec.Descriptor) []ocispec.Descriptor {
		return slices.Repeat([]ocispec.Descriptor{entry}, maxManifests)
	}
	onlyIndex := func(text string) []byte { return imagetest.Files{"index.json": []byte(text)}.Tar() }
	sameConfig := slices.Repeat([]ociarchive.DockerEntry{{Config: "c"}}, maxManifests)
	manyNames := ociarchive.DockerEntry{Config: "c", RepoTags: make([]string, maxManifests+1)}
	return map[string][]byte{
		"more than 64 MiB":             shared.Layout(repeat(large)...).Tar(),
		"more than 64 MiB of":          legacy(padded, sameConfig...),
		"more than 16384 indexes":      squared.Layout(repeat(squared.Index(entries[:900]...))...).Tar(),
		"more than 1000 names":         legacy(imagetest.Config("amd64"), manyNames),
		"larger than 8 MiB":            onlyIndex(strings.Repeat(" ", maxDocumentSize+1)),
		"more than 50000 entries":      onlyIndex(`{"manifests":[` + strings.Repeat("{},", 2<<20) + `{}]}`),
		"more than 50000 entries, the": onlyIndex(`{"manifests":[` + strings.Repeat("null,", 1<<20) + `{}]}`),
		"nested more than 8 deep":      nested.Layout(entry).Tar(),
		"more than 1000 manifests":     wide.Layout(wide.Index(entries...)).Tar(),
		"more than 1000 layers":        imagetest.Archive("app:dev", make([]string, maxLayers+1)...).Tar(),
		"more than 100000 entries":     many.Bytes(),
		"name is longer":               imagetest.Files{strings.Repeat("a", 5000): nil}.Tar(),
	}
}

func TestPastALimitComesACheapRefusal(t *testing.T) {
	for want, archive := range pastTheLimits() {
		t.Run(want, func(t *testing.T) {
			captest.Run(t, 200, func() {
				if _, err := openBytes(t, archive); !isProblem(err, problem.BadArchive, want) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestStreamThatIsNoArchiveIsNotReadToItsEnd(t *testing.T) {
	for _, piece := range []string{"\x00", "y\n", string(imagetest.Gzip(make([]byte, 1024)))} {
		stream := strings.NewReader(strings.Repeat(piece, 4<<20/len(piece)))
		_, err := Open(t.Context(), Options{Stdin: stream}, Source{From: "-"})
		if problem.CodeOf(err) != problem.BadArchive || stream.Len() == 0 {
			t.Errorf("%q gives %v, with %d bytes unread", piece, err, stream.Len())
		}
	}
}

func TestManyLayersWithEmptyAndRepeatedOnes(t *testing.T) {
	layers := make([]string, 120)
	for i := range layers {
		layers[i] = strings.Repeat("x", i%7)
	}
	if err := readAll(t, mustOpen(t, imagetest.Archive("app:dev", layers...).Tar())[0].Variants[0]); err != nil {
		t.Error(err)
	}
}

// FuzzArchive checks that any image that opens has a valid name and digests, and that nothing panics.
func FuzzArchive(f *testing.F) {
	f.Add(imagetest.Archive("app:dev", "a").Tar())
	f.Add(imagetest.Files{
		"c":             imagetest.Config("amd64", "a"),
		"l":             imagetest.Layer("a"),
		"manifest.json": []byte(`[{"Config":"c","RepoTags":["a:b"],"Layers":["l"]}]`),
	}.Tar())
	f.Fuzz(wantSoundImages)
}

// FuzzDocuments gives its documents the right digests, which a mutation of a whole archive would never hit.
func FuzzDocuments(f *testing.F) {
	const manifest = `{"config": CONFIG, "layers": [LAYER]}`
	config := string(imagetest.Config("amd64", "a"))
	f.Add(`{"manifests": [MANIFEST, MANIFEST]}`, manifest, config,
		ocispec.MediaTypeImageLayerGzip, imagetest.Gzip(imagetest.Layer("a")))
	f.Add(manifest, "", strings.Replace(config, "amd64", "wasm", 1),
		ocispec.MediaTypeImageLayerZstd, imagetest.Layer("a"))
	f.Add(manifest, "", "{}", cncfLayerType, []byte("\x00asm\x01\x00\x00\x00"))
	f.Add(manifest, "", "{}", spinLayerType, []byte("{}"))
	f.Add(`{"config": {"digest": "md5:1", "size": -1}, "layers": [{"digest": "a"}]}`, "", "", "", []byte{})
	f.Fuzz(func(t *testing.T, index, manifest, config, layerType string, layer []byte) {
		files := imagetest.Files{}
		add := func(mediaType string, data []byte) string { return string(imagetest.JSON(files.Blob(mediaType, data))) }
		blobs := strings.NewReplacer(
			"CONFIG", add(ocispec.MediaTypeImageConfig, []byte(config)),
			"LAYER", add(layerType, layer),
		)
		manifestEntry := add(ocispec.MediaTypeImageManifest, []byte(blobs.Replace(manifest)))
		index = strings.ReplaceAll(blobs.Replace(index), "MANIFEST", manifestEntry)
		wantSoundImages(t, archiveOf(files, files.Blob(ocispec.MediaTypeImageIndex, []byte(index))))
	})
}

func wantSoundImages(t *testing.T, archive []byte) {
	t.Helper()
	opened, err := fromTar(t.Context(), io.NewSectionReader(bytes.NewReader(archive), 0, int64(len(archive))))
	if err != nil {
		return
	}
	images, _ := named(Source{}, opened)
	for _, each := range images {
		if _, err := ParseName(string(each.Ref())); err != nil || each.ID().Validate() != nil {
			t.Fatalf("%s opened with the reference %s: %v", each.Name, each.Ref(), err)
		}
		for _, variant := range each.Variants {
			_ = readAll(t, variant)
		}
	}
}
