package build

import (
	"archive/tar"
	"context"
	"io"
	"os"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/cache"
)

// draft is one platform's image while a builder adds to its base.
type draft struct {
	platform ocispec.Platform
	config   ocispec.Image
	layers   []ocispec.Descriptor // The layers above the base. They are not compressed.
}

func (d *draft) setEntrypoint(program string) {
	d.config.Config.Entrypoint = []string{program}
	d.config.Config.Cmd = nil
}

// extend puts an index in the cache. Each platform's image is the base, with the layers and settings that add gives it.
func (b base) extend(
	ctx context.Context, store cache.Cache, platforms []ocispec.Platform, add func(*draft) error,
) (Result, error) {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, platform := range platforms {
		below, err := b.forPlatform(ctx, store, platform)
		if err != nil {
			return Result{}, err
		}
		made := &draft{platform: platform, config: below.Config}
		if err := add(made); err != nil {
			return Result{}, err
		}
		manifest, err := made.put(store, below.Layers)
		if err != nil {
			return Result{}, err
		}
		manifest.Platform = &platform
		index.Manifests = append(index.Manifests, manifest)
	}
	root, err := putJSON(store, index.MediaType, index)
	if err != nil {
		return Result{}, err
	}
	return inCache(root), nil
}

// put stores the config and the manifest, and returns the manifest's descriptor.
func (d *draft) put(store cache.Cache, baseLayers []ocispec.Descriptor) (ocispec.Descriptor, error) {
	config := d.config
	config.RootFS.Type = "layers"
	for _, layer := range d.layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
		if len(config.History) > 0 {
			config.History = append(config.History, ocispec.History{CreatedBy: "devload build"})
		}
	}
	configBlob, err := putJSON(store, ocispec.MediaTypeImageConfig, config)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return putJSON(store, ocispec.MediaTypeImageManifest, ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    configBlob,
		Layers:    append(baseLayers, d.layers...),
	})
}

// putLayer does not compress, since a node would spend as long again on decompressing.
func putLayer(store cache.Cache, fill func(*tar.Writer) error) (ocispec.Descriptor, error) {
	return store.Put(ocispec.MediaTypeImageLayer, func(to io.Writer) error {
		layer := tar.NewWriter(to)
		if err := fill(layer); err != nil {
			return err
		}
		return layer.Close()
	})
}

func writeFolder(layer *tar.Writer, name string, mode int64) error {
	return layer.WriteHeader(&tar.Header{Name: name + "/", Typeflag: tar.TypeDir, Mode: mode})
}

func writeFile(layer *tar.Writer, name string, mode int64, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := layer.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: mode}); err != nil {
		return err
	}
	_, err = io.Copy(layer, file)
	return err
}
