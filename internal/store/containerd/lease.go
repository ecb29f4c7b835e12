package containerd

import (
	"context"
	"time"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/devload/devload/internal/store"
)

// A lease keeps containerd's garbage collector off what a load has written.
// What has no name when the lease ends is collected.

const (
	leaseHeader = "containerd-lease"
	expiryLabel = "containerd.io/gc.expire"
	// leaseLife ends the lease of a killed load.
	// It is the same as ctr's, and allows for a node whose clock is hours off.
	leaseLife = 24 * time.Hour
)

func (c *connection) createLease(ctx context.Context, id string) error {
	expiry := time.Now().Add(leaseLife).UTC().Format(time.RFC3339)
	_, err := c.leases.Create(ctx, &leasesapi.CreateRequest{ID: id, Labels: labels{expiryLabel: expiry}})
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return err
}

func (c *connection) deleteLease(ctx context.Context, id string) error {
	_, err := c.leases.Delete(ctx, &leasesapi.DeleteRequest{ID: id})
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// addToLease adds a blob that the node has, and fails if the garbage collector has taken it first.
func (c *connection) addToLease(ctx context.Context, id string, blob digest.Digest) error {
	resource := &leasesapi.Resource{ID: blob.String(), Type: "content"}
	if _, err := c.leases.AddResource(ctx, &leasesapi.AddResourceRequest{ID: id, Resource: resource}); err != nil {
		return err
	}
	_, err := c.content.Info(ctx, &contentapi.InfoRequest{Digest: blob.String()})
	return err
}

// KeepLease implements store.LeaseKeeper.
func (*API) KeepLease(from store.Transaction) (id string) {
	if own, isOwn := from.(*transaction); isOwn {
		id, own.lease, own.hasLease = own.lease, "", false
	}
	return id
}

// EndLease implements store.LeaseKeeper.
func (a *API) EndLease(ctx context.Context, id string) error {
	return a.call(ctx, "release the lease", func(ctx context.Context, c *connection) error {
		return c.deleteLease(ctx, id)
	})
}

// PruneMarks implements store.PruneMarker. In containerd, a mark is a lease that holds nothing.
func (a *API) PruneMarks(ctx context.Context) ([]store.PruneMark, error) {
	var ids []string
	err := a.call(ctx, store.ListMarksStep, func(ctx context.Context, c *connection) error {
		listed, err := c.leases.List(ctx, &leasesapi.ListRequest{})
		for _, lease := range listed.GetLeases() {
			ids = append(ids, lease.GetID())
		}
		return err
	})
	return store.PruneMarksAmong(ids), err
}

// AddPruneMark implements store.PruneMarker.
func (a *API) AddPruneMark(ctx context.Context, mark store.PruneMark) error {
	return a.call(ctx, store.AddMarkStep, func(ctx context.Context, c *connection) error {
		return c.createLease(ctx, string(mark))
	})
}

// RemovePruneMark implements store.PruneMarker.
func (a *API) RemovePruneMark(ctx context.Context, mark store.PruneMark) error {
	return a.call(ctx, store.RemoveMarkStep, func(ctx context.Context, c *connection) error {
		return c.deleteLease(ctx, string(mark))
	})
}
