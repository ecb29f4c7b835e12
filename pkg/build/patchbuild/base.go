package patchbuild

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/pkg/image"
)

var errGone = errors.New("the engine no longer has its last whole build")

// base is the last whole build, opened to be patched.
type base struct {
	*Job
	rawConfig []byte
	config    ocispec.Image

	// holder is an image in the engine that has the base's layers: the base itself, or a patch build of it.
	// It is nil if only the cache describes the base.
	holder    *image.Variant
	isClassic bool
	set       *image.Set
	listings  map[int]*table
}

func (j *Job) openBase(ctx context.Context) (*base, error) {
	last := j.last
	references := []string{last.EngineID.String(), j.build.Name}
	if j.InCache {
		references = references[1:]
	}
	for _, reference := range references {
		stored, err := j.docker.Image(ctx, reference)
		if err != nil || !startsWith(stored.DiffIDs, last.DiffIDs) {
			continue
		}
		// Nothing else would take the name off an earlier patch build.
		if j.InCache && stored.ID != last.EngineID {
			return nil, errors.New("the engine has another image of that name than its last whole build")
		}
		source := image.Source{From: image.EnginePrefix + stored.ID.String(), As: j.build.Name}
		set, err := image.Open(ctx, j.Sources, source)
		if err != nil {
			return nil, err
		}
		b := &base{
			Job: j, set: set, listings: map[int]*table{},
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

func configKey(engineID digest.Digest) digest.Digest {
	return digest.FromString(fmt.Sprintf("config %d\n%s", formatVersion, engineID))
}

// readConfig keeps a copy, since the engine may drop the whole build once a patch build has its name.
func (b *base) readConfig(ctx context.Context) error {
	key := configKey(b.last.EngineID)
	b.rawConfig = b.cache.Recall(key)
	if b.rawConfig == nil {
		if b.holder == nil || b.holder.EngineID != b.last.EngineID {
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
	if b.set != nil {
		b.set.Close()
	}
}

// configWith changes only the two fields that describe layers. It keeps the fields that this program does not know.
func (b *base) configWith(layer digest.Digest) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(b.rawConfig, &fields); err != nil {
		return nil, err
	}
	rootFS := b.config.RootFS
	rootFS.DiffIDs = append(slices.Clone(rootFS.DiffIDs), layer)
	history := append(slices.Clone(b.config.History),
		ocispec.History{Created: b.config.Created, CreatedBy: ociarchive.PatchStep})
	var rootErr, historyErr error
	fields["rootfs"], rootErr = json.Marshal(rootFS)
	fields["history"], historyErr = json.Marshal(history)
	config, err := json.Marshal(fields)
	return config, errors.Join(rootErr, historyErr, err)
}
