package noderuntime

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/devload/devload/internal/driver/ociarchive"
)

// The labels that containerd's collector goes by.
const (
	contentReference  = "containerd.io/gc.ref.content."
	snapshotReference = "containerd.io/gc.ref.snapshot."
)

// Import implements Runtime. It names an image only once that is unpacked, so a failure leaves no name.
func (s *Socket) Import(ctx context.Context, archive ociarchive.Archive) error {
	return s.call(ctx, "import the image", func(ctx context.Context, api *api) error {
		images := make([]incoming, len(archive.Images))
		for i, image := range archive.Images {
			if err := images[i].read(image); err != nil {
				return err
			}
		}
		ctx, err := s.lease.take(ctx, api)
		if err == nil {
			err = s.store(ctx, api, images, archive.Layers)
		}
		if err != nil {
			return err
		}
		for _, image := range images {
			if err := s.unpack(ctx, api, image); err != nil {
				return err
			}
			target := &types.Descriptor{MediaType: image.MediaType, Digest: digest.FromBytes(image.Manifest).String(), Size: int64(len(image.Manifest))}
			if err := api.point(ctx, image.Name, target, map[string]string{loadedLabel: loadStamp()}); err != nil {
				return err
			}
			s.lease.manifests[digest.Digest(target.GetDigest())] = true
		}
		return nil
	})
}

// incoming is an image, with what its manifest and config say of its layers.
type incoming struct {
	ociarchive.Image
	layers          []ocispec.Descriptor
	diffIDs, chains []digest.Digest // None for an image that stays packed.
}

func (i *incoming) read(image ociarchive.Image) error {
	var manifest ocispec.Manifest
	var config struct{ RootFS ocispec.RootFS }
	err := json.Unmarshal(image.Manifest, &manifest)
	if err == nil && !image.Packed {
		err = json.Unmarshal(image.Config, &config)
	}
	*i = incoming{image, manifest.Layers, config.RootFS.DiffIDs, identity.ChainIDs(slices.Clone(config.RootFS.DiffIDs))}
	if err == nil && len(i.diffIDs) > len(i.layers) {
		err = errors.New("its config lists more layers than its manifest")
	}
	return err
}

// store writes the blobs, with the labels by which a name keeps all that its image needs.
func (s *Socket) store(ctx context.Context, api *api, images []incoming, layers []ociarchive.Layer) error {
	writing, ctx := errgroup.WithContext(ctx)
	writing.SetLimit(askAtOnce)
	var err error
	// The node syncs one blob to its disk while the next arrives.
	write := func(blob ociarchive.Layer, labels map[string]string) {
		if err != nil {
			return
		}
		var stored func() error
		if stored, err = s.writeBlob(ctx, api, blob, labels); err != nil {
			stored = func() error { return err }
		}
		writing.Go(stored)
	}
	document := func(data []byte, labels map[string]string) {
		write(ociarchive.Layer{Digest: digest.FromBytes(data), Size: int64(len(data)), Copy: func(to io.Writer) error {
			_, err := to.Write(data)
			return err
		}}, labels)
	}
	for _, image := range images {
		children := map[string]string{contentReference + "config": digest.FromBytes(image.Config).String()}
		for position, layer := range image.layers {
			children[fmt.Sprint(contentReference, "l.", position)] = layer.Digest.String()
		}
		document(image.Manifest, children)
		top := map[string]string{}
		if len(image.chains) > 0 {
			top[snapshotReference+s.snapshotter] = image.chains[len(image.chains)-1].String()
		}
		document(image.Config, top)
	}
	for _, layer := range layers {
		write(layer, nil)
	}
	return writing.Wait()
}

func (s *Socket) unpack(ctx context.Context, api *api, image incoming) error {
	has, err := s.unpacked(ctx, api, image.chains)
	for position := 0; err == nil && position < len(image.chains); position++ {
		if !has[image.chains[position]] {
			err = s.unpackLayer(ctx, api, image, position)
		}
	}
	return err
}

// unpackLayer leaves a snapshot that it could not commit to the collector.
func (s *Socket) unpackLayer(ctx context.Context, api *api, image incoming, position int) error {
	layer, chain := image.layers[position], image.chains[position].String()
	// Some snapshotters tell a layer from a container by this form of key.
	prepare := &snapshotsapi.PrepareSnapshotRequest{Snapshotter: s.snapshotter, Key: "extract-" + rand.Text() + " " + chain}
	if position > 0 {
		prepare.Parent = image.chains[position-1].String()
	}
	prepared, err := api.snapshots.Prepare(ctx, prepare)
	if err != nil {
		return orMissing(err)
	}
	applied, err := api.diff.Apply(ctx, &diffapi.ApplyRequest{
		Diff:   &types.Descriptor{MediaType: layer.MediaType, Digest: layer.Digest.String(), Size: layer.Size, Annotations: layer.Annotations},
		Mounts: prepared.GetMounts(),
	})
	if err != nil {
		return orMissing(err)
	}
	if got := applied.GetApplied().GetDigest(); got != image.diffIDs[position].String() {
		return fmt.Errorf("layer %s unpacks to %s, but the image's config says %s; build or save the image again", layer.Digest, got, image.diffIDs[position])
	}
	_, err = api.snapshots.Commit(ctx, &snapshotsapi.CommitSnapshotRequest{Snapshotter: s.snapshotter, Name: chain, Key: prepare.GetKey()})
	if status.Code(err) == codes.AlreadyExists {
		return nil // Another load was faster.
	}
	return err
}

func orMissing(err error) error {
	if status.Code(err) == codes.NotFound {
		return layerMissing(errors.New(status.Convert(err).Message()))
	}
	return err
}

// Name implements Runtime. A name gets the manifest of its content reference, which is known to be whole.
func (s *Socket) Name(ctx context.Context, images []ociarchive.Image) error {
	return s.call(ctx, "name the image", func(ctx context.Context, api *api) error {
		for _, image := range images {
			stored, err := api.images.Get(ctx, &imagesapi.GetImageRequest{Name: image.Ref})
			target := stored.GetImage().GetTarget()
			if manifest := digest.Digest(target.GetDigest()); err == nil && !s.lease.manifests[manifest] {
				if _, err = s.lease.take(ctx, api); err == nil {
					err = s.lease.keep(ctx, api, manifest)
				}
			}
			if err == nil {
				err = api.point(ctx, image.Name, target, nil)
			}
			if err != nil {
				return orMissing(err)
			}
		}
		return nil
	})
}

// Stamp implements Stamper.
func (s *Socket) Stamp(ctx context.Context, refs []string) error {
	return s.call(ctx, "note the time of the load", func(ctx context.Context, api *api) error {
		labels := map[string]string{loadedLabel: loadStamp()}
		for _, ref := range refs {
			// containerd crashes on an update that has no target, even if that is not to change.
			update := &imagesapi.Image{Name: ref, Labels: labels, Target: &types.Descriptor{}}
			if _, err := api.images.Update(ctx, &imagesapi.UpdateImageRequest{Image: update, UpdateMask: labelPaths(labels)}); err != nil {
				return err
			}
		}
		return nil
	})
}

// point makes or moves a name in one step. Its other labels, such as a pin, stay.
func (a *api) point(ctx context.Context, name string, target *types.Descriptor, labels map[string]string) error {
	target.Annotations = ociarchive.Annotations(name)
	image, fields := &imagesapi.Image{Name: name, Target: target, Labels: labels}, labelPaths(labels)
	fields.Paths = append(fields.Paths, "target")
	for {
		_, err := a.images.Update(ctx, &imagesapi.UpdateImageRequest{Image: image, UpdateMask: fields})
		if status.Code(err) == codes.NotFound {
			_, err = a.images.Create(ctx, &imagesapi.CreateImageRequest{Image: image})
		}
		if status.Code(err) != codes.AlreadyExists {
			return err
		}
	}
}

func labelPaths(labels map[string]string) *fieldmaskpb.FieldMask {
	fields := &fieldmaskpb.FieldMask{}
	for key := range labels {
		fields.Paths = append(fields.Paths, "labels."+key)
	}
	return fields
}
