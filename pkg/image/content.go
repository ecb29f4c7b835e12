package image

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
)

// contentOf returns the content of an OCI manifest that exists already.
func contentOf(manifest, config []byte, layers []ocispec.Descriptor, blobs blobStore) Content {
	return Content{
		MediaType: ocispec.MediaTypeImageManifest,
		Manifest:  manifest,
		Config:    config,
		Layers:    layers,
		blobs:     blobs,
	}
}

// newContent writes a manifest for a source that has none.
func newContent(config []byte, layers []ocispec.Descriptor, blobs blobStore) (*Content, error) {
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    describe(ocispec.MediaTypeImageConfig, config),
		Layers:    append([]ocispec.Descriptor{}, layers...), // No layers must give [], and not null.
	})
	content := contentOf(manifest, config, layers, blobs)
	return &content, err
}

func describe(mediaType string, data []byte) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
}

// checked proves that the wanted layers are there. It keeps the manifest's bytes,
// and so its digest, unless a layer's media type names the wrong compression.
func (c Content) checked(ctx context.Context, wanted []int) (*Content, error) {
	layers := slices.Clone(c.Layers)
	isCorrected := false
	files, isLayout := c.blobs.(layout)
	for _, position := range wanted {
		layer := &layers[position]
		if err := checkPresent(ctx, c.blobs, *layer); err != nil {
			return nil, err
		}
		if !isLayout || !images.IsLayerType(layer.MediaType) {
			continue
		}
		actual := files.compressionOf(layer.Digest)
		if actual != ociarchive.LabelledCompression(layer.MediaType) {
			layer.MediaType = actual.LayerType()
			isCorrected = true
		}
	}
	if isCorrected {
		return newContent(c.Config, layers, c.blobs)
	}
	return &c, nil
}

func checkPresent(ctx context.Context, blobs blobStore, layer ocispec.Descriptor) error {
	size, err := blobs.Size(ctx, layer.Digest)
	// A negative size means that the store does not know it.
	hasOtherSize := err == nil && size >= 0 && size != layer.Size
	if hasOtherSize || errors.Is(err, fs.ErrNotExist) {
		return problem.BadArchive.Errorf("layer %s is missing from the image's source, or cut short; "+
			"build, pull or save the image again", layer.Digest)
	}
	return err
}

// WithoutLayers returns content of which no layer can be opened, for nodes that get the layers in another way.
// The sizes of the layers need not be exact.
func (v *Variant) WithoutLayers(config []byte, sizes []int64) *Content {
	layers := placeholderLayers(v.DiffIDs)
	for position, size := range sizes {
		layers[position].Size = size
	}
	content, _ := newContent(config, layers, sections{}) // Such a manifest can always be encoded.
	return content
}

// placeholderLayers describes layers by their diff IDs alone. That is enough for a node that has them unpacked.
func placeholderLayers(diffIDs []digest.Digest) []ocispec.Descriptor {
	layers := make([]ocispec.Descriptor, len(diffIDs))
	for position, diffID := range diffIDs {
		layers[position] = ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: diffID}
	}
	return layers
}
