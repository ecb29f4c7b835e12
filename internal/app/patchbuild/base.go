package patchbuild

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/ociarchive"
	"github.com/devload/devload/pkg/image"
)

var errGone = errors.New("the engine no longer has its last whole build")

// base is the last whole build, opened to be patched.
type base struct {
	*job
	last      *record
	rawConfig []byte
	config    ocispec.Image

	// holder is an image in the engine that has the base's layers: the base itself, or a patch build of it.
	holder    *image.Variant
	isClassic bool
	set       *image.Set
	listings  map[int]*table
}

func (j *job) openBase(ctx context.Context, last *record) (*base, error) {
	for _, reference := range []string{last.EngineID.String(), j.build.Name} {
		stored, err := j.docker.Image(ctx, reference)
		count := len(last.DiffIDs)
		if err != nil || len(stored.DiffIDs) < count || !slices.Equal(stored.DiffIDs[:count], last.DiffIDs) {
			continue
		}
		source := image.Source{From: image.EnginePrefix + stored.ID.String(), As: j.build.Name}
		set, err := image.Open(ctx, j.Sources, source)
		if err != nil {
			return nil, err
		}
		b := &base{
			job: j, last: last, set: set, listings: map[int]*table{},
			holder: set.Images[0].Variants[0], isClassic: stored.Store == engine.ClassicStore,
		}
		if err := b.readConfig(ctx); err != nil {
			b.close()
			return nil, err
		}
		return b, nil
	}
	return nil, errGone
}

// readConfig keeps a copy, since the engine may drop the whole build once a patch build has its name.
func (b *base) readConfig(ctx context.Context) error {
	key := digest.FromString(fmt.Sprintf("config %d\n%s", formatVersion, b.last.EngineID))
	b.rawConfig = b.cache.Recall(key)
	if b.rawConfig == nil {
		if b.holder.EngineID != b.last.EngineID {
			return errGone
		}
		content, err := b.holder.Fetch(ctx, nil)
		if err != nil {
			return err
		}
		b.rawConfig = content.Config
		_ = b.cache.Remember(key, b.rawConfig) // Without it, the next build may be a whole one.
	}
	return json.Unmarshal(b.rawConfig, &b.config)
}

func (b *base) close() {
	for _, each := range b.listings {
		each.close()
	}
	b.set.Close()
}

// configWith changes only the two fields that tell of layers, and keeps those that this program does not know.
func (b *base) configWith(layer digest.Digest) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(b.rawConfig, &fields); err != nil {
		return nil, err
	}
	rootFS := b.config.RootFS
	rootFS.DiffIDs = append(slices.Clone(rootFS.DiffIDs), layer)
	history := append(slices.Clone(b.config.History),
		ocispec.History{Created: b.config.Created, CreatedBy: "devload patch"})
	var rootErr, historyErr error
	fields["rootfs"], rootErr = json.Marshal(rootFS)
	fields["history"], historyErr = json.Marshal(history)
	config, err := json.Marshal(fields)
	return config, errors.Join(rootErr, historyErr, err)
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
		return "", fmt.Errorf("the engine did not take the patch: %w", err)
	}
	if !b.engineHas(ctx, id) {
		return "", errors.New("the engine made another image of the patch")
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
	layers, err := b.layers(ctx)
	if err != nil {
		return archive, err
	}
	if patch.layer != nil {
		top := describe(ocispec.MediaTypeImageLayer, patch.layer)
		layers = append(layers, top)
		archive.Layers = []ociarchive.Layer{{Digest: top.Digest, Size: top.Size, Copy: func(to io.Writer) error {
			_, err := to.Write(patch.layer)
			return err
		}}}
	}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    describe(ocispec.MediaTypeImageConfig, patch.config),
		Layers:    layers,
	})
	archive.Images = []ociarchive.Image{{
		Name: string(name), MediaType: ocispec.MediaTypeImageManifest, Manifest: manifest, Config: patch.config,
	}}
	return archive, err
}

// layers describes those of the base. The classic store knows a layer only by its diff ID.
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
