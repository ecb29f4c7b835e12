package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache/pulled"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/clients"
)

// RegistryPrefix starts a source that is fetched from a registry.
const RegistryPrefix = "registry://"

// remoteBlobs makes a repository a blobStore.
type remoteBlobs struct {
	*pulled.Image
	name string // With its host.
	set  *Set
}

// Open also makes this image the one that its tag refers to offline, once a layer is read; a dry run reads none.
// While FillCache runs, that is left to FillCache, which waits until the image is whole.
func (b remoteBlobs) Open(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	if images.IsLayerType(blob.MediaType) && !b.set.isFilling.Load() {
		b.Remember()
	}
	return b.Image.Open(ctx, blob)
}

// remoteManifests is the blobStore of a repository's manifests, which a registry keeps apart from its blobs.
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

// remoteImage is an open registry:// source.
type remoteImage struct {
	name        Name
	mayFallBack bool
	variants    []*Variant
	// source is nil if the image in the engine is used instead of the registry's.
	source *pulled.Image
}

func (s *Set) fromRegistry(ctx context.Context, typed string, mayFallBack bool) ([]found, error) {
	name, err := ParseName(typed)
	if err != nil {
		return nil, err
	}
	remote, err := s.openCurrent(ctx, name, mayFallBack)
	switch {
	case ctx.Err() != nil:
	case s.options.Offline && mayFallBack && (err != nil || !s.isWhole(ctx, remote)):
		if inEngine := s.copyInEngine(ctx, name); inEngine != nil {
			remote, err = inEngine, nil
		}
	case registry.IsOutage(err):
		remote, err = s.inOutage(ctx, name, mayFallBack, err)
	}
	if err != nil {
		return nil, err
	}
	remote.mayFallBack = mayFallBack
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remotes = append(s.remotes, remote)
	return []found{{name: typed, variants: remote.variants}}, nil
}

// openCurrent opens what the registry has now, or offline, what the cache has.
func (s *Set) openCurrent(ctx context.Context, name Name, mayFallBack bool) (*remoteImage, error) {
	options := s.readerOptions()
	if mayFallBack {
		options.HasSubstitute = func() bool { return s.hasCopy(ctx, name) }
	}
	source, err := s.pulled.Open(ctx, pulledName(name), options)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.ImageNotFound.Errorf("the registry has no image %s; check its name and tag", name)
	}
	if err != nil {
		return nil, err
	}
	remote, err := s.readVariants(ctx, name, source)
	if err == nil {
		source.RememberIfFirst()
	}
	return remote, err
}

func pulledName(name Name) pulled.Name {
	reference := string(name[len(name.Repository())+1:])
	return pulled.Name{Repository: name.Repository(), Reference: reference, Short: name.Short()}
}

// readVariants reads the manifests and configs of the wanted platforms.
func (s *Set) readVariants(ctx context.Context, name Name, source *pulled.Image) (*remoteImage, error) {
	root := ocispec.Descriptor{Digest: digest.FromBytes(source.Root()), Size: int64(len(source.Root()))}
	if name.Tag() == "" {
		root.Digest = digest.Digest(pulledName(name).Reference) // The walk then checks the manifest against the name.
	}
	w := newWalk(remoteBlobs{source, name.Repository(), s})
	w.manifests = remoteManifests{source}
	w.choose = s.wantedPlatforms
	variants, err := w.runnable(ctx, root)
	if err != nil {
		return nil, err
	}
	return &remoteImage{name: name, variants: variants, source: source}, nil
}

// DigestInRegistry returns the digest that a tag currently has.
// It asks where Docker would: at the engine's mirrors, and then at the registry.
// It fetches nothing. The digest is empty if the registry does not report one.
func DigestInRegistry(ctx context.Context, options Options, name Name) (digest.Digest, error) {
	set := newSet(ctx, options)
	defer set.Close()
	reader := registry.NewReader(name.Repository(), set.readerOptions())
	defer reader.Close()
	return reader.DigestOf(ctx, pulledName(name).Reference)
}

func (s *Set) readerOptions() registry.ReaderOptions {
	access := registry.Options{CA: s.options.RegistryCA, PlainHTTP: s.options.RegistryPlainHTTP}
	return registry.ReaderOptions{Options: access, Mirrors: s.mirrors}
}

// mirrorsOfEngine returns the engine's mirrors of Docker Hub. It returns none if no engine answers soon,
// since a registry can be read without an engine.
func mirrorsOfEngine(ctx context.Context, connections *clients.Clients) []string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	docker, err := connections.Engine(ctx)
	if err != nil {
		return nil
	}
	mirrors := docker.Mirrors(ctx)
	if docker.OnThisMachine() || isOnLoopback(docker.Host()) {
		return mirrors
	}
	return slices.DeleteFunc(mirrors, isOnLoopback) // Such a mirror is on the engine's machine, not on this one.
}

func isOnLoopback(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && registry.IsLoopback(parsed.Host)
}

// wantedPlatforms drops an index's entries for other platforms, since each request counts against a rate limit.
func (s *Set) wantedPlatforms(entries []ocispec.Descriptor) []ocispec.Descriptor {
	wanted := s.platforms()
	if len(wanted) == 0 {
		return entries
	}
	chosen := slices.DeleteFunc(slices.Clone(entries), func(entry ocispec.Descriptor) bool {
		if entry.Platform == nil || isWasm(*entry.Platform) {
			return false
		}
		return !slices.ContainsFunc(wanted, func(p ocispec.Platform) bool {
			return p.OS == entry.Platform.OS && p.Architecture == entry.Platform.Architecture
		})
	})
	if len(chosen) == 0 {
		return entries // The error about the platform then lists what the image has.
	}
	return chosen
}
