package containerd

import (
	"context"
	"crypto/rand"

	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/store"
)

// apiDrafts needs a context with the transaction's lease, which holds the drafts and what they become.
type apiDrafts struct {
	*connection
	snapshotter string
}

func (d apiDrafts) scratch(ctx context.Context, _ []store.Copy) (draft, error) {
	return d.prepare(ctx, "")
}

func (d apiDrafts) prepare(ctx context.Context, parent digest.Digest) (draft, error) {
	made := draft{key: draftPrefix + rand.Text(), parent: parent}
	prepared, err := d.snapshots.Prepare(ctx, &snapshotsapi.PrepareSnapshotRequest{
		Snapshotter: d.snapshotter, Key: made.key, Parent: parent.String(),
	})
	if err != nil {
		return made, notFoundAsMissing(err)
	}
	made.Folders, err = foldersOf(prepared.GetMounts())
	return made, err
}

func (d apiDrafts) commit(ctx context.Context, made draft, chain digest.Digest) error {
	return d.commitSnapshot(ctx, d.snapshotter, made.key, chain, nil)
}

// Lend implements store.Lender.
func (t *transaction) Lend(ctx context.Context, chain digest.Digest) (store.Folders, error) {
	var above draft
	err := t.api.call(ctx, lendStep, func(ctx context.Context, c *connection) error {
		ctx, err := t.takeLease(ctx, c)
		if err == nil {
			above, err = apiDrafts{c, t.api.snapshotter}.prepare(ctx, chain)
		}
		return err
	})
	return above.Folders, err
}
