package image

import (
	"archive/tar"
	"bytes"
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/imagetest"
	"github.com/devload/devload/internal/ociarchive"
	"github.com/devload/devload/internal/problem"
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
	return map[string][]byte{
		"larger than 8 MiB":            imagetest.Files{"index.json": bytes.Repeat([]byte(" "), maxDocumentSize+1)}.Tar(),
		"more than 50000 entries":      imagetest.Files{"index.json": []byte(`{"manifests":[` + strings.Repeat("{},", 2<<20) + `{}]}`)}.Tar(),
		"more than 50000 entries, the": imagetest.Files{"index.json": []byte(`{"manifests":[` + strings.Repeat("null,", 1<<20) + `{}]}`)}.Tar(),
		"nested more than 8 deep":      nested.Layout(entry).Tar(),
		"more than 1000 manifests":     wide.Layout(wide.Index(entries...)).Tar(),
		"more than 1000 layers":        imagetest.Archive("app:dev", make([]string, maxLayers+1)...).Tar(),
		"more than 100000 entries":     many.Bytes(),
		"name is longer":               imagetest.Files{strings.Repeat("a", 5000): nil}.Tar(),
	}
}

func TestPastALimitComesACheapRefusal(t *testing.T) {
	const allowance = 100 << 20
	for want, archive := range pastTheLimits() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := openBytes(t, archive)
		runtime.ReadMemStats(&after)
		if problem.CodeOf(err) != problem.BadArchive || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > allowance {
			t.Errorf("refusing %q allocated %d MB", want, allocated>>20)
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

// FuzzArchive holds that what opens has a valid name and digests, and that nothing panics.
func FuzzArchive(f *testing.F) {
	f.Add(imagetest.Archive("app:dev", "a").Tar())
	f.Add(imagetest.Files{
		"c": imagetest.Config("amd64", "a"), "l": imagetest.Layer("a"), "manifest.json": []byte(`[{"Config":"c","RepoTags":["a:b"],"Layers":["l"]}]`),
	}.Tar())
	f.Fuzz(func(t *testing.T, archive []byte) {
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
	})
}
