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

// remote is a repository as a blobStore. A registry keeps manifests apart from blobs.
type remote struct {
	*registry.Repository
	root []byte
}

func (r remote) openManifest(ctx context.Context, manifest digest.Digest) (_ io.ReadCloser, err error) {
	data := r.root
	if manifest != digest.FromBytes(data) {
		data, err = r.Manifest(ctx, manifest.String())
	}
	return io.NopCloser(bytes.NewReader(data)), err
}

// manifests is the same repository, as the store of its manifests.
type manifests struct{ remote }

func (m manifests) Open(ctx context.Context, manifest digest.Digest) (io.ReadCloser, error) {
	return m.openManifest(ctx, manifest)
}

func (s *Set) fromRegistry(ctx context.Context, typed string) ([]found, error) {
	name, err := ParseName(typed)
	if err != nil {
		return nil, err
	}
	repository, err := registry.Open(ctx, name.Repository(), registry.Pull, registry.Options{CA: s.options.RegistryCA, PlainHTTP: s.options.RegistryPlainHTTP})
	if err != nil {
		return nil, err
	}
	s.onClose(closer(repository.Close))
	reference := string(name[len(name.Repository())+1:])
	store := remote{Repository: repository}
	store.root, err = repository.Manifest(ctx, reference)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.ImageNotFound.Errorf("the registry has no image %s; check its name and tag", name)
	}
	if err != nil {
		return nil, err
	}
	root := ocispec.Descriptor{Digest: digest.FromBytes(store.root), Size: int64(len(store.root))}
	if strings.Contains(reference, ":") {
		root.Digest = digest.Digest(reference) // Reading it then checks it.
	}
	w := newWalk(store)
	w.manifests, w.choose = manifests{store}, s.wantedPlatforms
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
		return entry.Platform != nil && !isWasm(*entry.Platform) && !slices.ContainsFunc(wanted, func(p ocispec.Platform) bool {
			return p.OS == entry.Platform.OS && p.Architecture == entry.Platform.Architecture
		})
	})
	if len(chosen) == 0 {
		return entries // So that the refusal can list what there is.
	}
	return chosen
}
