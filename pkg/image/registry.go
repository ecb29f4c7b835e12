package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/pulled"
	"github.com/devload/devload/internal/driver/registry"
)

// RegistryPrefix starts a source that is fetched from a registry.
const RegistryPrefix = "registry://"

// remoteBlobs is a repository as a blobStore.
type remoteBlobs struct {
	*pulled.Image
	name string // With its host.
	set  *Set
}

// Open takes an image whose layers are read for the one in use, which a dry run's is not.
// FillCache does that itself, once the image is whole.
func (b remoteBlobs) Open(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	if images.IsLayerType(blob.MediaType) && !b.set.isFilling.Load() {
		b.Remember()
	}
	return b.Image.Open(ctx, blob)
}

// remoteManifests is a repository as the store of its manifests, which a registry keeps apart from its blobs.
type remoteManifests struct{ *pulled.Image }

func (m remoteManifests) Open(ctx context.Context, manifest ocispec.Descriptor) (io.ReadCloser, error) {
	data, err := m.Manifest(ctx, manifest.Digest)
	return io.NopCloser(bytes.NewReader(data)), err
}

// Repository returns the HOST[:PORT]/PATH that the layers are read from, or "" if their source is not a registry.
func (c *Content) Repository() string {
	blobs, _ := c.blobs.(remoteBlobs)
	return blobs.name
}

func (s *Set) fromRegistry(ctx context.Context, typed string) ([]found, error) {
	name, err := ParseName(typed)
	if err != nil {
		return nil, err
	}
	reference := string(name[len(name.Repository())+1:])
	remote, err := s.pulled.Open(ctx,
		pulled.Name{Repository: name.Repository(), Reference: reference, Short: name.Short()},
		registry.Options{CA: s.options.RegistryCA, PlainHTTP: s.options.RegistryPlainHTTP})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.ImageNotFound.Errorf("the registry has no image %s; check its name and tag", name)
	}
	if err != nil {
		return nil, err
	}
	s.onClose(closer(remote.Close))
	root := ocispec.Descriptor{Digest: digest.FromBytes(remote.Root()), Size: int64(len(remote.Root()))}
	if name.Tag() == "" {
		root.Digest = digest.Digest(reference) // Reading it then checks it.
	}
	w := newWalk(remoteBlobs{remote, name.Repository(), s})
	w.manifests = remoteManifests{remote}
	w.choose = s.wantedPlatforms
	variants, err := w.collect(ctx, root)
	if err != nil {
		return nil, err
	}
	if len(variants) == 0 {
		return nil, errNotRunnable
	}
	remote.RememberIfFirst()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remotes = append(s.remotes, remoteImage{remote, &Image{Variants: variants}})
	return []found{{typed, variants}}, nil
}

// wantedPlatforms spares the requests for the others, each of which counts against a registry's rate limit.
func (s *Set) wantedPlatforms(entries []ocispec.Descriptor) []ocispec.Descriptor {
	if s.options.Platforms == nil {
		return entries
	}
	wanted := s.options.Platforms()
	chosen := slices.DeleteFunc(slices.Clone(entries), func(entry ocispec.Descriptor) bool {
		if entry.Platform == nil || isWasm(*entry.Platform) {
			return false
		}
		return !slices.ContainsFunc(wanted, func(p ocispec.Platform) bool {
			return p.OS == entry.Platform.OS && p.Architecture == entry.Platform.Architecture
		})
	})
	if len(chosen) == 0 {
		return entries // So that the refusal can list what there is.
	}
	return chosen
}
