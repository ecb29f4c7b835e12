package patchbuild

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/pkg/image"
)

// putInCache stores the patch layer, the config and the manifest.
// The manifest names the engine's image that holds the other layers.
func (b *base) putInCache(ctx context.Context, patch *Patch) (source string, _ error) {
	if patch.layer == nil {
		return b.last.EngineID.String(), nil
	}
	manifest, err := b.manifestOf(ctx, patch, map[string]string{cache.BaseAnnotation: b.last.EngineID.String()})
	if err != nil {
		return "", err
	}
	for _, blob := range [][]byte{patch.layer, patch.config, manifest} {
		if _, err := b.cache.PutBytes("", blob); err != nil {
			return "", err
		}
	}
	// Ask only at the end, since reading a layer from the classic store tags the image anew.
	stored, err := b.docker.Image(ctx, b.last.EngineID.String())
	patch.Below = Below{ID: stored.ID, Tagged: stored.Tagged.UnixNano(), Names: len(stored.Tags)}
	return cache.Prefix + digest.FromBytes(manifest).String(), err
}

// load gives the engine the patch build under its name, and returns the engine's ID of it.
// The archive leaves out the base's layers, which the engine has.
func (b *base) load(ctx context.Context, patch *Patch) (digest.Digest, error) {
	if patch.layer == nil && b.holder.EngineID == b.last.EngineID {
		return b.last.EngineID, b.docker.Tag(ctx, b.last.EngineID.String(), b.build.Name)
	}
	archive, err := b.archiveOf(ctx, patch)
	if err != nil {
		return "", err
	}
	write, id := archive.Write, digest.FromBytes(archive.Images[0].Manifest)
	if b.isClassic {
		write, id = archive.WriteDocker, patch.ID
	}
	if b.engineHas(ctx, id) {
		return id, b.docker.Tag(ctx, id.String(), b.build.Name)
	}
	var stream bytes.Buffer
	if err := write(&stream); err != nil {
		return "", err
	}
	if err := b.docker.Load(ctx, &stream); err != nil {
		return "", fmt.Errorf("the engine did not take the patch build: %w", err)
	}
	if !b.engineHas(ctx, id) {
		return "", errors.New("the engine made another image of the patch build")
	}
	return id, nil
}

func (b *base) engineHas(ctx context.Context, id digest.Digest) bool {
	_, err := b.docker.Image(ctx, id.String())
	return err == nil
}

func (b *base) archiveOf(ctx context.Context, patch *Patch) (ociarchive.Archive, error) {
	var archive ociarchive.Archive
	name, err := image.ParseName(b.build.Name)
	if err != nil {
		return archive, err
	}
	if patch.layer != nil {
		top := describe(ocispec.MediaTypeImageLayer, patch.layer)
		archive.Layers = []ociarchive.Layer{{Digest: top.Digest, Size: top.Size, Copy: func(to io.Writer) error {
			_, err := to.Write(patch.layer)
			return err
		}}}
	}
	manifest, err := b.manifestOf(ctx, patch, nil)
	archive.Images = []ociarchive.Image{{
		Name: string(name), MediaType: ocispec.MediaTypeImageManifest, Manifest: manifest, Config: patch.config,
	}}
	return archive, err
}

func (b *base) manifestOf(ctx context.Context, patch *Patch, annotations map[string]string) ([]byte, error) {
	layers, err := b.layers(ctx)
	if err != nil {
		return nil, err
	}
	if patch.layer != nil {
		layers = append(layers, describe(ocispec.MediaTypeImageLayer, patch.layer))
	}
	return json.Marshal(ocispec.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		MediaType:   ocispec.MediaTypeImageManifest,
		Config:      describe(ocispec.MediaTypeImageConfig, patch.config),
		Layers:      layers,
		Annotations: annotations,
	})
}

// layers describes the base's layers. The classic store knows a layer only by its diff ID.
func (b *base) layers(ctx context.Context) (layers []ocispec.Descriptor, _ error) {
	if b.isClassic {
		for _, diffID := range b.last.DiffIDs {
			layers = append(layers, ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: diffID})
		}
		return layers, nil
	}
	content, err := b.holder.Fetch(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, layer := range content.Layers[:len(b.last.DiffIDs)] {
		layer.MediaType = ociarchive.OCILayerType(layer.MediaType)
		layers = append(layers, layer)
	}
	return layers, nil
}

func describe(mediaType string, data []byte) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
}
