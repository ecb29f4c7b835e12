// Package ociarchive writes the image archives that nodes import, and indexes the archives that users bring.
package ociarchive

import (
	"encoding/json"
	"io"
	"path"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Annotations on an entry of index.json. containerd stores them with the name.
const (
	NameAnnotation = "io.containerd.image.name"
	// FormatAnnotation marks a name as written by devload. It is lost when another tool points the name elsewhere.
	FormatAnnotation = "dev.devload.format"
	Format           = "1"
)

// Annotations returns the annotations for a name that devload writes.
func Annotations(name string) map[string]string {
	return map[string]string{NameAnnotation: name, FormatAnnotation: Format}
}

// Archive is an OCI archive that may leave layers out.
type Archive struct {
	Images []Image // A node unpacks them in this order.
	Layers []Layer
}

// Image is one platform's manifest and config, under one name.
type Image struct {
	Name      string
	MediaType string
	Manifest  []byte
	Config    []byte
}

// Layer is a blob whose bytes are produced while the archive is written.
type Layer struct {
	Digest digest.Digest
	Size   int64
	Copy   func(to io.Writer) error
}

// Write streams the archive. The index comes last, so a stream that breaks off names nothing.
func (a Archive) Write(to io.Writer) error {
	out := newTarWriter(to)
	out.addBytes(ocispec.ImageLayoutFile, []byte(`{"imageLayoutVersion":"1.0.0"}`))
	for _, layer := range a.Layers {
		out.addStream(BlobPath(layer.Digest), layer.Size, layer.Copy)
	}
	for _, image := range a.Images {
		out.addBytes(BlobPath(digest.FromBytes(image.Config)), image.Config)
		out.addBytes(BlobPath(digest.FromBytes(image.Manifest)), image.Manifest)
	}
	out.addBytes(ocispec.ImageIndexFile, a.index())
	if out.err != nil {
		return out.err
	}
	return out.tar.Close()
}

// IndexDigest is the digest of the archive's index.json.
func (a Archive) IndexDigest() digest.Digest { return digest.FromBytes(a.index()) }

func (a Archive) index() []byte {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, image := range a.Images {
		// With no platform on the entry, containerd neither filters it out nor skips unpacking it.
		index.Manifests = append(index.Manifests, ocispec.Descriptor{
			MediaType:   image.MediaType,
			Digest:      digest.FromBytes(image.Manifest),
			Size:        int64(len(image.Manifest)),
			Annotations: Annotations(image.Name),
		})
	}
	data, _ := json.Marshal(index) // It holds only strings and numbers.
	return data
}

// BlobPath is where an OCI layout keeps a blob. The digest must be valid.
func BlobPath(blob digest.Digest) string {
	return path.Join(ocispec.ImageBlobsDir, blob.Algorithm().String(), blob.Encoded())
}
