package containerd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/store"
)

// draft is a snapshot that has not been committed.
type draft struct {
	key    string
	parent digest.Digest
	store.Folders
}

// drafts makes snapshots for one transaction, whose end removes those that were not committed.
type drafts interface {
	prepare(ctx context.Context, parent digest.Digest) (draft, error)
	commit(ctx context.Context, made draft, chain digest.Digest) error
}

// makeCopies makes the snapshot of each copy.
func makeCopies(ctx context.Context, on drafts, copies []store.Copy) error {
	if len(copies) == 0 {
		return nil
	}
	if err := stageAndPlace(ctx, on, copies); err != nil {
		return fmt.Errorf("%w: %w", store.ErrCopyFailed, err)
	}
	return nil
}

func stageAndPlace(ctx context.Context, on drafts, copies []store.Copy) error {
	// The scratch folder is a draft too, so that containerd removes whatever a failure leaves in it.
	scratch, err := on.prepare(ctx, "")
	if err != nil {
		return err
	}
	work, ctx := errgroup.WithContext(ctx)
	var staged []chan struct{}
	for _, each := range copies {
		done := make(chan struct{})
		staged = append(staged, done)
		work.Go(func() error {
			err := each.Stage(ctx, scratch.Own)
			if err == nil {
				close(done)
			}
			return err
		})
	}
	work.Go(func() error {
		for i, each := range copies {
			if err := place(ctx, on, each, scratch.Own, staged[i]); err != nil {
				return err
			}
		}
		return nil
	})
	return work.Wait()
}

func place(ctx context.Context, on drafts, layer store.Copy, scratch string, staged <-chan struct{}) error {
	select {
	case <-staged:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	made, err := on.prepare(ctx, layer.Below)
	if err != nil {
		return err
	}
	if err := layer.Place(ctx, scratch, made.Folders); err != nil {
		return err
	}
	return on.commit(ctx, made, layer.Chain)
}

// foldersOf reads the mounts of a draft, as the snapshotter overlayfs gives them.
func foldersOf(mounts []*types.Mount) (folders store.Folders, _ error) {
	if len(mounts) != 1 {
		return folders, fmt.Errorf("a snapshot has %d mounts", len(mounts))
	}
	if mounts[0].GetType() == "bind" {
		folders.Own = mounts[0].GetSource()
	}
	for _, option := range mounts[0].GetOptions() {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "upperdir":
			folders.Own = value
		case "lowerdir":
			folders.Below = strings.Split(value, ":")
		case "userxattr", "uidmap":
			return folders, fmt.Errorf("its snapshots are mounted with %s", name)
		}
	}
	if folders.Own == "" {
		return folders, errors.New("a snapshot has no folder of its own")
	}
	return folders, nil
}
