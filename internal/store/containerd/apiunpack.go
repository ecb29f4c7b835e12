package containerd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/devload/devload/internal/store"
)

// This file follows containerd's own unpacker, which would need a round trip to read each config back from the node.

// parsedImage is an image with what its manifest and config say of its layers.
type parsedImage struct {
	store.Image
	layers []ocispec.Descriptor
	// A packed image has no diff IDs and no snapshots.
	diffIDs   []digest.Digest
	snapshots []digest.Digest
}

// blobs lists the image's manifest, config and layers.
func (i parsedImage) blobs() []digest.Digest {
	blobs := []digest.Digest{digest.FromBytes(i.Manifest), digest.FromBytes(i.Config)}
	for _, layer := range i.layers {
		blobs = append(blobs, layer.Digest)
	}
	return blobs
}

func parseImages(images []store.Image) ([]parsedImage, error) {
	var parsed []parsedImage
	for _, image := range images {
		var manifest ocispec.Manifest
		if err := json.Unmarshal(image.Manifest, &manifest); err != nil {
			return nil, err
		}
		var config struct{ RootFS ocispec.RootFS }
		if !image.Packed {
			if err := json.Unmarshal(image.Config, &config); err != nil {
				return nil, err
			}
		}
		diffIDs := config.RootFS.DiffIDs
		if len(diffIDs) > len(manifest.Layers) {
			return nil, errors.New("its config lists more layers than its manifest")
		}
		parsed = append(parsed, parsedImage{
			Image: image, layers: manifest.Layers, diffIDs: diffIDs, snapshots: store.ChainIDs(diffIDs),
		})
	}
	return parsed, nil
}

// snapshotStep makes one snapshot by applying a stored blob to its parent.
type snapshotStep struct {
	parent digest.Digest // Empty for the bottom layer.
	chain  digest.Digest // The name to commit the snapshot under.
	blob   ocispec.Descriptor
	diffID digest.Digest // The digest that the blob must have when it is uncompressed.
	labels labels
}

// applyDelta makes the delta's snapshot, once its blob has arrived.
func (c *connection) applyDelta(ctx context.Context, snapshotter string, delta store.Delta, blobs arrivals) error {
	if err := blobs.await(ctx, delta.Blob.Digest); err != nil {
		return err
	}
	err := c.makeSnapshot(ctx, snapshotter, snapshotStep{
		parent: delta.BaseChain(),
		chain:  delta.Chain,
		blob:   delta.Descriptor(),
		diffID: delta.DiffID,
		labels: deltaLabels(delta, snapshotter),
	})
	if err == nil || status.Code(err) == codes.Unavailable {
		return err
	}
	return fmt.Errorf("%w: %s", store.ErrDeltaFailed, status.Convert(err).Message())
}

// unpack makes the snapshots of the image that the node lacks, each as soon as its blob has arrived.
func (c *connection) unpack(ctx context.Context, snapshotter string, image parsedImage, blobs arrivals) error {
	committed, err := c.committedChains(ctx, snapshotter, image.snapshots)
	if err != nil {
		return err
	}
	var parent digest.Digest
	for position, chain := range image.snapshots {
		step := snapshotStep{
			parent: parent, chain: chain, blob: image.layers[position], diffID: image.diffIDs[position],
		}
		parent = chain
		if _, has := committed[chain]; has {
			continue
		}
		if err := blobs.await(ctx, step.blob.Digest); err != nil {
			return err
		}
		if err := c.makeSnapshot(ctx, snapshotter, step); err != nil {
			return err
		}
	}
	return nil
}

// makeSnapshot leaves a snapshot that it could not commit to the garbage collector.
func (c *connection) makeSnapshot(ctx context.Context, snapshotter string, step snapshotStep) error {
	// Some snapshotters distinguish a layer from a container by this form of key.
	key := "extract-" + rand.Text() + " " + step.chain.String()
	prepared, err := c.snapshots.Prepare(ctx, &snapshotsapi.PrepareSnapshotRequest{
		Snapshotter: snapshotter, Key: key, Parent: step.parent.String(),
	})
	if err != nil {
		return notFoundAsMissing(err)
	}
	blob := &types.Descriptor{
		MediaType:   step.blob.MediaType,
		Digest:      step.blob.Digest.String(),
		Size:        step.blob.Size,
		Annotations: step.blob.Annotations,
	}
	applied, err := c.diff.Apply(ctx, &diffapi.ApplyRequest{Diff: blob, Mounts: prepared.GetMounts()})
	if err != nil {
		return notFoundAsMissing(err)
	}
	diffID := digest.Digest(applied.GetApplied().GetDigest())
	if diffID != step.diffID {
		return fmt.Errorf("layer %s unpacks to %s, but the image's config says %s; build or save the image again",
			step.blob.Digest, diffID, step.diffID)
	}
	return c.commitSnapshot(ctx, snapshotter, key, step.chain, step.labels)
}

func (c *connection) commitSnapshot(
	ctx context.Context, snapshotter, key string, chain digest.Digest, held labels,
) error {
	_, err := c.snapshots.Commit(ctx, &snapshotsapi.CommitSnapshotRequest{
		Snapshotter: snapshotter, Name: chain.String(), Key: key, Labels: held,
	})
	if status.Code(err) == codes.AlreadyExists {
		return nil // Another load has committed the same layer meanwhile.
	}
	return err
}
