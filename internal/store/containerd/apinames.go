package containerd

import (
	"context"

	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/containerd/containerd/api/types"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// Names implements store.Store.
func (a *API) Names(ctx context.Context) ([]string, error) {
	var names []string
	err := a.call(ctx, listNamesStep, func(ctx context.Context, c *connection) error {
		listed, err := c.images.List(ctx, &imagesapi.ListImagesRequest{})
		for _, image := range listed.GetImages() {
			names = append(names, image.GetName())
		}
		return err
	})
	return names, err
}

// Remove implements store.Store. The last removal waits for the garbage collector.
func (a *API) Remove(ctx context.Context, names []string) error {
	return a.call(ctx, removeStep, func(ctx context.Context, c *connection) error {
		for i, name := range names {
			if err := c.releaseSnapshots(ctx, a.snapshotter, name); err != nil {
				return err
			}
			_, err := c.images.Delete(ctx, &imagesapi.DeleteImageRequest{Name: name, Sync: i == len(names)-1})
			if err != nil && status.Code(err) != codes.NotFound {
				return err
			}
		}
		return nil
	})
}

// releaseSnapshots does what Ctr.releaseSnapshots does, since one node may be loaded by both.
func (c *connection) releaseSnapshots(ctx context.Context, snapshotter, name string) error {
	if !store.IsDeltaCarrier(name) {
		return nil
	}
	for _, key := range []string{draftKey(name), chainOf(name)} {
		_, err := c.snapshots.Update(ctx, &snapshotsapi.UpdateSnapshotRequest{
			Snapshotter: snapshotter, Info: &snapshotsapi.Info{Name: key}, UpdateMask: labelMask(labels{rootLabel: ""}),
		})
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
	}
	return nil
}

// Renew implements store.Renewer.
func (a *API) Renew(ctx context.Context, images []store.Wanted) error {
	return a.label(ctx, renewStep, refsOf(images), labels{loadedLabel: loadedNow()})
}

// Pin implements store.Store.
func (a *API) Pin(ctx context.Context, names []string) error {
	return a.label(ctx, pinStep, names, labels{pinLabel: pinValue})
}

func (a *API) label(ctx context.Context, step string, names []string, added labels) error {
	return a.call(ctx, step, func(ctx context.Context, c *connection) error {
		for _, name := range names {
			// containerd crashes on an update that has no target, even if that is not to change.
			image := &imagesapi.Image{Name: name, Labels: added, Target: &types.Descriptor{}}
			_, err := c.images.Update(ctx, &imagesapi.UpdateImageRequest{Image: image, UpdateMask: labelMask(added)})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// setName makes or moves a name in one step. Its other labels, such as a pin, stay.
func (c *connection) setName(ctx context.Context, name string, target *types.Descriptor, added labels) error {
	target.Annotations = ociarchive.Annotations(name)
	image := &imagesapi.Image{Name: name, Target: target, Labels: added}
	mask := labelMask(added)
	mask.Paths = append(mask.Paths, "target")
	for {
		_, err := c.images.Update(ctx, &imagesapi.UpdateImageRequest{Image: image, UpdateMask: mask})
		if status.Code(err) == codes.NotFound {
			_, err = c.images.Create(ctx, &imagesapi.CreateImageRequest{Image: image})
		}
		if status.Code(err) != codes.AlreadyExists {
			return err
		}
		// Another load made the name between the two calls.
	}
}

// labelMask limits an update to these labels.
func labelMask(added labels) *fieldmaskpb.FieldMask {
	mask := &fieldmaskpb.FieldMask{}
	for key := range added {
		mask.Paths = append(mask.Paths, "labels."+key)
	}
	return mask
}
