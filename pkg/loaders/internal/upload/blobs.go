package upload

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/pkg/image"
)

// blobsAtOnce bounds the layers that one upload looks for, or sends, at a time.
const blobsAtOnce = 4

// pushBlobs uploads what the repository lacks, and returns content whose manifest lists what it then has.
// It does not hand the library a whole image, since a source knows some digests only once it has exported the layers,
// and should export only the missing ones.
func (u *uploader) pushBlobs(ctx context.Context, variant *image.Variant) (*image.Content, error) {
	described, err := variant.Fetch(ctx, nil)
	if err != nil {
		return nil, err
	}
	if err := ociarchive.RefusePatchBuild(described.Config); err != nil {
		return nil, fmt.Errorf("push to %s: %w", u.Repository, err)
	}
	u.rememberSource(described)
	layers, missing, err := u.findLayers(ctx, described.Layers, variant.DiffIDs)
	if err != nil {
		return nil, err
	}
	content, err := variant.Fetch(ctx, missing)
	if err != nil {
		return nil, err
	}
	u.result.Layers += len(layers)

	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce + 1) // The config is small, and should not keep a layer waiting.
	group.Go(func() error { return u.pushConfig(groupCtx, content.Config) })
	started := map[digest.Digest]bool{}
	for _, position := range missing {
		layer := content.Layers[position]
		layers[position] = layer
		if !started[layer.Digest] {
			started[layer.Digest] = true
			group.Go(func() error { return u.pushLayer(groupCtx, content, position) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return content.Listing(layers)
}

// rememberSource lets the layers of an image that comes from a registry be mounted within that registry.
func (u *uploader) rememberSource(content *image.Content) {
	host, path, _ := strings.Cut(content.Repository(), "/")
	if host != u.host {
		return
	}
	for _, layer := range content.Layers {
		u.Mounts.add(host, layer, path)
	}
}

// findLayers returns the layers in the forms that the repository has, and the positions of the layers that it lacks.
func (u *uploader) findLayers(
	ctx context.Context, described []ocispec.Descriptor, diffIDs []digest.Digest,
) (layers []ocispec.Descriptor, missing []int, err error) {
	layers = slices.Clone(described)
	found := make([]bool, len(layers))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce)
	for position, layer := range described {
		// The repository may have the layer as the source has it, or as plain tar, which is how an engine saves it.
		forms := []ocispec.Descriptor{layer}
		if position < len(diffIDs) && diffIDs[position] != layer.Digest {
			forms = append(forms, ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: diffIDs[position]})
		}
		group.Go(func() (err error) {
			layers[position], found[position], err = u.findLayer(groupCtx, forms)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	for position := range layers {
		if !found[position] {
			missing = append(missing, position)
		}
	}
	return layers, missing, nil
}

// findLayer returns the first form of a layer that the repository has, or else the first that it can mount.
func (u *uploader) findLayer(ctx context.Context, forms []ocispec.Descriptor) (ocispec.Descriptor, bool, error) {
	for _, form := range forms {
		size, has, err := u.destination.Has(ctx, form.Digest)
		if err != nil {
			return form, false, err
		}
		if !has {
			continue
		}
		if size >= 0 {
			form.Size = size
			u.Mounts.add(u.host, form, u.path)
		}
		return form, true, nil
	}
	for _, form := range forms {
		source, known := u.Mounts.find(u.host, form.Digest)
		if !known {
			continue
		}
		form.Size = source.size
		if u.DryRun {
			return form, true, nil
		}
		mounted, err := u.destination.Mount(ctx, form, source.path)
		return form, mounted, err
	}
	return ocispec.Descriptor{}, false, nil
}

func (u *uploader) pushConfig(ctx context.Context, config []byte) error {
	if u.DryRun {
		return nil
	}
	blob := describeBlob(ocispec.MediaTypeImageConfig, config)
	return u.destination.Upload(ctx, blob, "", registry.Bytes(config))
}

// pushLayer sends a fetched layer, unless another upload has meanwhile put it where it can be mounted from.
func (u *uploader) pushLayer(ctx context.Context, content *image.Content, position int) error {
	layer := content.Layers[position]
	mountFrom, release, err := u.Mounts.claim(ctx, u.host, layer.Digest)
	if err != nil {
		return err
	}
	defer release()
	if u.DryRun {
		err = u.countIfMissing(ctx, layer, mountFrom)
	} else {
		err = u.destination.Upload(ctx, layer, mountFrom, u.countingOpener(ctx, content, position))
	}
	if err != nil {
		return err
	}
	u.Mounts.add(u.host, layer, u.path)
	return nil
}

// countIfMissing is a dry run's upload. It asks again, since fetching may have revealed the layer's real digest.
func (u *uploader) countIfMissing(ctx context.Context, layer ocispec.Descriptor, mountFrom string) error {
	if mountFrom != "" {
		return nil
	}
	_, has, err := u.destination.Has(ctx, layer.Digest)
	if err == nil && !has {
		u.countLayer(layer.Size)
	}
	return err
}

// countingOpener counts a layer as pushed once the registry asks for its bytes.
func (u *uploader) countingOpener(ctx context.Context, content *image.Content, position int) registry.Opener {
	countOnce := sync.OnceFunc(func() { u.countLayer(content.Layers[position].Size) })
	return func() (io.ReadCloser, error) {
		countOnce()
		stream, err := content.Open(ctx, position)
		if err != nil {
			return nil, err
		}
		return uploadReader{stream, u}, nil
	}
}

func (u *uploader) countLayer(size int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.result.LayersPushed++
	u.result.BytesToPush += size
}

func (u *uploader) countBytes(count int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.result.BytesPushed += int64(count)
	if count > 0 && u.OnProgress != nil {
		u.OnProgress(min(u.result.BytesPushed, u.result.BytesToPush), u.result.BytesToPush)
	}
}

// uploadReader counts the bytes of a layer as they are sent.
type uploadReader struct {
	io.ReadCloser
	uploader *uploader
}

func (r uploadReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.uploader.countBytes(n)
	return n, err
}
