package containerd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/devload/devload/internal/store"
)

// transaction writes under one lease. It names an image only once that is unpacked,
// so a failure leaves no name, and the end of the lease is all the rollback that it needs.
type transaction struct {
	api *API
	// lease is set as soon as it may exist on the node, and hasLease once it is known to.
	lease    string
	hasLease bool
	// committed has the manifests of the whole images that the lease holds.
	committed store.Digests
}

// Begin implements store.Store.
func (a *API) Begin(store.State) store.Transaction { return a.begin() }

func (a *API) begin() *transaction {
	return &transaction{api: a, lease: a.leftLease, committed: store.Digests{}}
}

// takeLease returns the context in which what is written joins the lease.
func (t *transaction) takeLease(ctx context.Context, c *connection) (context.Context, error) {
	if !t.hasLease {
		t.lease = cmp.Or(t.lease, "devload-"+rand.Text())
		if err := c.createLease(ctx, t.lease); err != nil {
			return nil, err
		}
		t.hasLease = true
	}
	return metadata.AppendToOutgoingContext(ctx, leaseHeader, t.lease), nil
}

// Commit implements store.Transaction.
func (t *transaction) Commit(ctx context.Context, batch store.Batch) error {
	return t.api.call(ctx, importStep, func(ctx context.Context, c *connection) error {
		images, err := parseImages(batch.Images)
		if err != nil {
			return err
		}
		ctx, err = t.takeLease(ctx, c)
		if err != nil {
			return err
		}
		blobs := blobsOf(batch, images, t.api.snapshotter)
		expected := expect(blobs)
		// The node unpacks one layer while the next arrives.
		work, ctx := errgroup.WithContext(ctx)
		work.Go(func() error { return t.writeBlobs(ctx, c, blobs, expected) })
		work.Go(func() error { return t.unpackAll(ctx, c, batch, images, expected) })
		return work.Wait()
	})
}

func (t *transaction) unpackAll(
	ctx context.Context, c *connection, batch store.Batch, images []parsedImage, blobs arrivals,
) error {
	// A delta needs only what the node had before, and the layers above it then find its snapshot.
	for _, delta := range batch.Deltas {
		if err := c.applyDelta(ctx, t.api.snapshotter, delta, blobs); err != nil {
			return err
		}
	}
	if err := makeCopies(ctx, apiDrafts{c, t.api.snapshotter}, batch.Copies); err != nil {
		return err
	}
	for _, image := range images {
		if err := c.unpack(ctx, t.api.snapshotter, image, blobs); err != nil {
			return err
		}
		if err := blobs.await(ctx, image.blobs()...); err != nil {
			return err
		}
		if batch.Unnamed {
			continue
		}
		if err := t.setRef(ctx, c, image.Image); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) setRef(ctx context.Context, c *connection, image store.Image) error {
	manifest := digest.FromBytes(image.Manifest)
	target := &types.Descriptor{MediaType: image.MediaType, Digest: manifest.String(), Size: int64(len(image.Manifest))}
	if err := c.setName(ctx, image.Ref, target, labels{loadedLabel: loadedNow()}); err != nil {
		return err
	}
	t.committed[manifest] = true
	return nil
}

// Tag implements store.Transaction.
func (t *transaction) Tag(ctx context.Context, images []store.Image) error {
	return t.api.call(ctx, tagStep, func(ctx context.Context, c *connection) error {
		for _, image := range images {
			if err := t.tag(ctx, c, image); err != nil {
				return notFoundAsMissing(err)
			}
		}
		return nil
	})
}

// tag gives the name the manifest of its content reference, which is known to be whole.
func (t *transaction) tag(ctx context.Context, c *connection, image store.Image) error {
	stored, err := c.images.Get(ctx, &imagesapi.GetImageRequest{Name: image.Ref})
	if err != nil {
		return err
	}
	target := stored.GetImage().GetTarget()
	manifest := digest.Digest(target.GetDigest())
	if !t.committed[manifest] {
		// A prune could otherwise have the manifest collected before the name holds it.
		if _, err := t.takeLease(ctx, c); err != nil {
			return err
		}
		if err := c.addToLease(ctx, t.lease, manifest); err != nil {
			return err
		}
	}
	return c.setName(ctx, image.Name, target, nil)
}

// End implements store.Transaction. If the node is out of reach, the next load takes the lease over, or it expires.
func (t *transaction) End(ctx context.Context) {
	// An interrupt on a terminal also ends ssh, perhaps only during the first try.
	const tries = 2
	for range tries {
		if t.lease == "" || ctx.Err() != nil {
			break
		}
		if t.api.EndLease(ctx, t.lease) == nil {
			t.lease = ""
		}
	}
	t.api.leftLease = t.lease
}

// notFoundAsMissing is for the calls in which whatever containerd cannot find is a part of the image.
func notFoundAsMissing(err error) error {
	if status.Code(err) == codes.NotFound {
		return store.LayerMissing(errors.New(status.Convert(err).Message()))
	}
	return err
}
