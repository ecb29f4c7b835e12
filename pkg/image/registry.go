package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
)

// RegistryPrefix starts a source that is fetched from a registry.
const RegistryPrefix = "registry://"

// remoteBlobs is a repository as a blobStore.
type remoteBlobs struct {
	*registry.Repository
	name string // With its host.
}

// remoteManifests is a repository as the store of its manifests, which a registry keeps apart from its blobs.
type remoteManifests struct {
	*registry.Repository
	root []byte // The manifest or index that was asked for by name, so that it is read only once.
}

func (m remoteManifests) Open(ctx context.Context, manifest digest.Digest) (io.ReadCloser, error) {
	if manifest == digest.FromBytes(m.root) {
		return io.NopCloser(bytes.NewReader(m.root)), nil
	}
	data, err := m.Manifest(ctx, manifest.String())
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
	options := registry.Options{CA: s.options.RegistryCA, PlainHTTP: s.options.RegistryPlainHTTP}
	repository, err := registry.Open(ctx, name.Repository(), registry.Pull, options)
	if err != nil {
		return nil, err
	}
	s.onClose(closer(repository.Close))
	reference := string(name[len(name.Repository())+1:])
	manifest, err := repository.Manifest(ctx, reference)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.ImageNotFound.Errorf("the registry has no image %s; check its name and tag", name)
	}
	if err != nil {
		return nil, err
	}
	root := ocispec.Descriptor{Digest: digest.FromBytes(manifest), Size: int64(len(manifest))}
	if strings.Contains(reference, ":") {
		root.Digest = digest.Digest(reference) // Reading it then checks it.
	}
	w := newWalk(remoteBlobs{repository, name.Repository()})
	w.manifests = remoteManifests{repository, manifest}
	w.choose = s.wantedPlatforms
	variants, err := w.collect(ctx, root)
	if err == nil && len(variants) == 0 {
		err = errNotRunnable
	}
	return []found{{typed, variants}}, err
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
