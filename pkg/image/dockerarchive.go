package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
)

func (l layout) dockerImages() ([]found, error) {
	entries, _, err := readFile[[]ociarchive.DockerEntry](l, "manifest.json")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("it has neither index.json nor manifest.json, so it is truncated or not an image " +
			"(`docker export` writes a file system; `docker save` writes an image)")
	case err != nil:
		return nil, err
	case len(entries) == 0:
		return nil, errors.New("it holds no image")
	case len(entries) > maxManifests:
		return nil, fmt.Errorf("it lists more than %d manifests", maxManifests)
	}
	var images []found
	var spent quota
	for _, entry := range entries {
		variant, err := l.dockerVariant(entry, &spent)
		if err != nil {
			return nil, err
		}
		if len(entry.RepoTags) == 0 {
			entry.RepoTags = []string{""}
		}
		if len(images)+len(entry.RepoTags) > maxManifests {
			return nil, fmt.Errorf("it lists more than %d names", maxManifests)
		}
		for _, name := range entry.RepoTags {
			images = append(images, found{name, []*Variant{variant}})
		}
	}
	return images, nil
}

func (l layout) dockerVariant(entry ociarchive.DockerEntry, spent *quota) (*Variant, error) {
	config, rawConfig, err := readFile[imageConfig](l, entry.Config)
	if err != nil {
		return nil, fmt.Errorf("it is incomplete: %w", err)
	}
	if err := spent.spend(int64(len(rawConfig))); err != nil {
		return nil, err
	}
	variant, err := newVariant(config, rawConfig, len(entry.Layers))
	if err != nil {
		return nil, err
	}
	described := placeholderLayers(variant.DiffIDs)
	for position, path := range entry.Layers {
		opened, err := l(path)
		if err != nil {
			return nil, fmt.Errorf("it is incomplete: %w", err)
		}
		described[position].Size = opened.Size()
		_ = opened.Close()
	}
	variant.fetch = func(_ context.Context, wanted []int) (*Content, error) {
		layers := slices.Clone(described)
		paths := map[string]string{} // By the path that each layer would have in an OCI layout.
		for _, position := range wanted {
			if err := l.describeLayer(entry.Layers[position], &layers[position]); err != nil {
				return nil, err
			}
			paths[ociarchive.BlobPath(layers[position].Digest)] = entry.Layers[position]
		}
		blobs := layout(func(path string) (file, error) { return l(paths[path]) })
		return newContent(rawConfig, layers, blobs)
	}
	return variant, nil
}

// describeLayer hashes a compressed layer, whose digest the format does not record.
func (l layout) describeLayer(path string, layer *ocispec.Descriptor) error {
	opened, err := l(path)
	if err != nil {
		return err
	}
	defer opened.Close()
	start := firstBlock(opened)
	if format, isForeign := formatAmong(foreignPackings, start); isForeign && checkTarStart(start) != nil {
		return problem.BadArchive.Errorf("the layer %s is %s; "+
			"pass the archive through `docker load` and load it by name", path, format.what)
	}
	packing := ociarchive.CompressionOf(start)
	layer.MediaType = packing.LayerType()
	if packing != ociarchive.Uncompressed {
		layer.Digest, err = digest.FromReader(io.NewSectionReader(opened, 0, opened.Size()))
	}
	return err
}
