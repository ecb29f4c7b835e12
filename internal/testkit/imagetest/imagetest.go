// Package imagetest makes small images and archives for tests.
package imagetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/ociarchive"
)

// Files are the contents of an archive, by path.
type Files map[string][]byte

// Tar packs the files in the order of their paths.
func (f Files) Tar() []byte {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_ = out.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name])), Mode: 0o644}) // A Buffer cannot fail.
		_, _ = out.Write(f[name])
	}
	_ = out.Close()
	return packed.Bytes()
}

// Gzip compresses data.
func Gzip(data []byte) []byte {
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, _ = out.Write(data)
	_ = out.Close()
	return packed.Bytes()
}

// JSON encodes a document that is known to be encodable.
func JSON[Document any](document Document) []byte {
	data, err := json.Marshal(document)
	if err != nil {
		panic(err)
	}
	return data
}

// Blob adds a blob.
func (f Files) Blob(mediaType string, data []byte) ocispec.Descriptor {
	blob := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	f[ociarchive.BlobPath(blob.Digest)] = data
	return blob
}

// Layer returns an unpacked layer that holds one file with this content.
func Layer(content string) []byte { return Files{"file": []byte(content)}.Tar() }

// Config returns the config of a Linux image with these layers.
func Config(architecture string, layers ...string) []byte {
	return ConfigOfTars(architecture, tarsOf(layers)...)
}

func tarsOf(layers []string) [][]byte {
	var tars [][]byte
	for _, content := range layers {
		tars = append(tars, Layer(content))
	}
	return tars
}

// ConfigOfTars is like Config, but takes each layer as a tar archive.
func ConfigOfTars(architecture string, tars ...[]byte) []byte {
	config := ocispec.Image{
		Platform: ocispec.Platform{OS: "linux", Architecture: architecture},
		RootFS:   ocispec.RootFS{Type: "layers"},
	}
	for _, layer := range tars {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.FromBytes(layer))
	}
	return JSON(config)
}

// Image adds an image's blobs, and returns its manifest's descriptor.
func (f Files) Image(architecture string, layers ...string) ocispec.Descriptor {
	return f.ImageOfTars(architecture, tarsOf(layers)...)
}

// ImageOfTars is like Image, but takes each layer as a tar archive.
func (f Files) ImageOfTars(architecture string, tars ...[]byte) ocispec.Descriptor {
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: f.Blob(ocispec.MediaTypeImageConfig, ConfigOfTars(architecture, tars...)),
	}
	for _, layer := range tars {
		manifest.Layers = append(manifest.Layers, f.Blob(ocispec.MediaTypeImageLayerGzip, Gzip(layer)))
	}
	return f.Blob(manifest.MediaType, JSON(manifest))
}

func index(entries []ocispec.Descriptor) []byte {
	return JSON(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex,
		Manifests: entries,
	})
}

// Index adds an index of the entries.
func (f Files) Index(entries ...ocispec.Descriptor) ocispec.Descriptor {
	return f.Blob(ocispec.MediaTypeImageIndex, index(entries))
}

// Named gives an entry a name.
func Named(name string, entry ocispec.Descriptor) ocispec.Descriptor {
	entry.Annotations = map[string]string{ociarchive.NameAnnotation: name}
	return entry
}

// Layout makes the files an OCI layout of the entries.
func (f Files) Layout(entries ...ocispec.Descriptor) Files {
	f[ocispec.ImageLayoutFile] = JSON(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
	f[ocispec.ImageIndexFile] = index(entries)
	return f
}

// Archive returns the files of one named image for amd64.
func Archive(name string, layers ...string) Files {
	files := Files{}
	return files.Layout(Named(name, files.Image("amd64", layers...)))
}

// Save writes data to a temporary file, and returns its path.
func Save(tb testing.TB, data []byte) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "image.tar")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}
