package containerd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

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
	// scratch is a draft too, so that containerd removes whatever a failure leaves in it.
	scratch(ctx context.Context, copies []store.Copy) (draft, error)
	prepare(ctx context.Context, parent digest.Digest) (draft, error)
	commit(ctx context.Context, made draft, chain digest.Digest) error
}

// makeCopies makes the snapshot of each copy.
func makeCopies(ctx context.Context, on drafts, copies []store.Copy) error {
	if len(copies) == 0 {
		return nil
	}
	err := stageAndPlace(ctx, on, copies)
	answer, isGRPC := status.FromError(err)
	switch {
	case err == nil, answer.Code() == codes.Unavailable:
		return err
	case isGRPC: // API.call keeps only the message of an error that wraps one of gRPC's.
		return fmt.Errorf("%w: %s", store.ErrCopyFailed, answer.Message())
	}
	return fmt.Errorf("%w: %w", store.ErrCopyFailed, err)
}

func stageAndPlace(ctx context.Context, on drafts, copies []store.Copy) error {
	scratch, err := on.scratch(ctx, copies)
	if err != nil {
		return err
	}
	// A failure lets the other stages end by themselves. To cancel one would end the copies of all nodes.
	var staging sync.WaitGroup
	defer staging.Wait()
	var staged []chan error
	for _, each := range copies {
		done := make(chan error, 1)
		staged = append(staged, done)
		staging.Go(func() { done <- each.Stage(ctx, scratch.Own) })
	}
	for i, each := range copies {
		if err := <-staged[i]; err != nil {
			return err
		}
		made, err := on.prepare(ctx, each.Below)
		if err != nil {
			return err
		}
		if err := each.Place(ctx, scratch.Own, made.Folders); err != nil {
			return err
		}
		if err := on.commit(ctx, made, each.Chain); err != nil {
			return err
		}
	}
	return nil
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
