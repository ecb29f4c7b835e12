package noderuntime

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	leaseHeader = "containerd-lease"
	expiryLabel = "containerd.io/gc.expire"
	// leaseLife ends the lease of a killed load. It is ctr's, and allows for a node whose clock is hours off.
	leaseLife = 24 * time.Hour
)

// lease keeps containerd's collector off what a load has written. What has no name at its end is collected.
type lease struct {
	id        string  // Set while it may exist on the node.
	manifests Digests // The whole images that it holds; nil unless it is known to exist.
}

// take returns the context in which what is written joins the lease.
func (l *lease) take(ctx context.Context, api *api) (context.Context, error) {
	if l.manifests == nil {
		l.id = cmp.Or(l.id, "devload-"+rand.Text())
		if err := api.createLease(ctx, l.id); err != nil {
			return ctx, err
		}
		l.manifests = Digests{}
	}
	return metadata.AppendToOutgoingContext(ctx, leaseHeader, l.id), nil
}

// keep adds a blob that the node has, and fails if the collector was faster.
func (l *lease) keep(ctx context.Context, api *api, blob digest.Digest) error {
	_, err := api.leases.AddResource(ctx, &leasesapi.AddResourceRequest{ID: l.id, Resource: &leasesapi.Resource{ID: blob.String(), Type: "content"}})
	if err == nil {
		_, err = api.content.Info(ctx, &contentapi.InfoRequest{Digest: blob.String()})
	}
	return err
}

// Release implements Leaser. If the node is out of reach, the next load takes the lease over, or it expires.
func (s *Socket) Release(ctx context.Context) {
	s.lease.manifests = nil
	// An interrupt on a terminal also ends ssh, perhaps only during the first try.
	for tries := 0; tries < 2 && s.lease.id != "" && ctx.Err() == nil; tries++ {
		_ = s.call(ctx, "release the lease", func(ctx context.Context, api *api) error {
			err := api.deleteLease(ctx, s.lease.id)
			if err == nil {
				s.lease.id = ""
			}
			return err
		})
	}
}

func (a *api) createLease(ctx context.Context, id string) error {
	expiry := time.Now().Add(leaseLife).UTC().Format(time.RFC3339)
	_, err := a.leases.Create(ctx, &leasesapi.CreateRequest{ID: id, Labels: map[string]string{expiryLabel: expiry}})
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return err
}

func (a *api) deleteLease(ctx context.Context, id string) error {
	_, err := a.leases.Delete(ctx, &leasesapi.DeleteRequest{ID: id})
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}
