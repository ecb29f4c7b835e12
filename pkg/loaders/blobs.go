package loaders

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/store"
)

// A pod needs only unpacked layers, so a load usually leaves a node without some of an image's blobs.
// This file gives every blob to a node on which something reads them.

// listBlobs returns the layers that the node holds packed.
func (j *job) listBlobs(ctx context.Context) (store.Digests, error) {
	keeper, keepsBlobs := j.store.(store.BlobKeeper)
	if !keepsBlobs {
		return nil, nil
	}
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	return keeper.Blobs(ctx)
}

// findBlobReaders decides whether the node needs every blob.
func (j *job) findBlobReaders(ctx context.Context) error {
	keeper, keepsBlobs := j.store.(store.BlobKeeper)
	switch {
	case j.needsBlobs || !keepsBlobs:
		return nil
	case j.loader.options.NoDelta:
		j.needsBlobs = true
		return nil
	case j.node.RunsSpegel(j.conn, j.before.Names):
		j.needsBlobs = true
		j.node.Detailf(ctx, "it gets every blob, since Spegel serves them to other nodes")
		return nil
	}
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	handler, err := keeper.BlobReader(ctx)
	if handler != "" {
		j.needsBlobs = true
		j.node.Detailf(ctx,
			"it gets every blob, since its runtime %s unpacks them with a snapshotter of its own", handler)
	}
	return err
}

// planBlobs commits a target again unless the node has all its blobs, and its names point at a manifest that lists
// those blobs. The commit sends only the blobs that the node lacks.
func (j *job) planBlobs(ctx context.Context, actions []action) error {
	if !j.needsBlobs {
		return nil
	}
	pending := j.pending()
	for _, t := range pending {
		var err error
		t.content, err = t.variant.FetchAll(ctx)
		if err != nil {
			return err
		}
	}
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	records, err := j.store.List(ctx)
	if err != nil {
		return err
	}
	j.blobs, err = j.listBlobs(ctx)
	if err != nil {
		return err
	}
	for i, t := range pending {
		manifest := digest.FromBytes(t.storeImage().Manifest)
		hasOtherManifest := slices.ContainsFunc(records, func(record store.Record) bool {
			return (record.Name == t.wanted.Name || record.Name == t.wanted.Ref) && record.Manifest != manifest
		})
		if actions[i].isNeeded() || hasOtherManifest || t.lacksBlob(j.blobs) {
			actions[i] = plan([]store.Wanted{t.wanted}, store.State{})[0]
		}
	}
	return nil
}

func (t *target) lacksBlob(blobs store.Digests) bool {
	return slices.ContainsFunc(t.content.Layers, func(layer ocispec.Descriptor) bool { return !blobs[layer.Digest] })
}

// checkBlobs catches a blob that was left out because the node had it, and that its garbage collector took meanwhile.
func (j *job) checkBlobs(ctx context.Context) error {
	if !j.needsBlobs {
		return nil
	}
	blobs, err := j.listBlobs(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(j.pending(), func(t *target) bool { return t.lacksBlob(blobs) }) {
		return fmt.Errorf("a blob is gone: %w; load again", store.ErrLayerMissing)
	}
	return nil
}
