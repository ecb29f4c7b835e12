package registry

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Opener opens a blob from its start. It is called again for each attempt.
type Opener func() (io.ReadCloser, error)

// Bytes opens data that is in memory.
func Bytes(data []byte) Opener {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// Upload puts a blob into the repository as it is. If mountFrom is not empty, it is the path of a repository of the
// same registry to mount the blob from. open is not called if the blob is there already, or can be mounted.
func (r *Repository) Upload(ctx context.Context, blob ocispec.Descriptor, mountFrom string, open Opener) error {
	return r.failure("push a blob to", r.upload(ctx, blob, mountFrom, open))
}

var errNotMounted = errors.New("the registry asks for the blob's bytes")

// Mount is like Upload, but never sends the blob's bytes. It reports whether the repository has the blob now.
func (r *Repository) Mount(ctx context.Context, blob ocispec.Descriptor, from string) (bool, error) {
	err := r.upload(ctx, blob, from, func() (io.ReadCloser, error) { return nil, errNotMounted })
	if errors.Is(err, errNotMounted) {
		return false, nil
	}
	return err == nil, r.failure("push a blob to", err)
}

func (r *Repository) upload(ctx context.Context, blob ocispec.Descriptor, mountFrom string, open Opener) error {
	layer, err := partial.CompressedToLayer(rawBlob{blob, open})
	if err != nil {
		return err
	}
	loggedIn := r.loggedIn
	if mountFrom != "" && mountFrom != r.name.RepositoryStr() {
		source := r.name.Repo(mountFrom)
		layer = &remote.MountableLayer{Layer: layer, Reference: source.Digest(blob.Digest.String())}
		loggedIn = r.logInToMount(ctx, source)
	}
	err = r.push(ctx, loggedIn, func(pusher *remote.Pusher) error { return pusher.Upload(ctx, r.name, layer) })
	if err != nil && strings.Contains(err.Error(), refusedPrivateRedirect) {
		// The library asks first whether the blob is there, and fails if that leads to a local object store.
		if _, has, _ := r.Has(ctx, blob.Digest); has {
			return nil
		}
	}
	return err
}

// logInToMount returns a transport that may also read the source, since a registry mounts only for such a token.
func (r *Repository) logInToMount(ctx context.Context, source name.Repository) http.RoundTripper {
	r.mu.Lock()
	defer r.mu.Unlock()
	if loggedIn, found := r.mountLogins[source.RepositoryStr()]; found {
		return loggedIn
	}
	loggedIn, err := r.logIn(ctx, r.name.Scope(string(Push)), source.Scope(string(Pull)))
	if err != nil {
		loggedIn = r.loggedIn // The registry will decline the mount, and take the blob's bytes.
	}
	if r.mountLogins == nil {
		r.mountLogins = map[string]http.RoundTripper{}
	}
	r.mountLogins[source.RepositoryStr()] = loggedIn
	return loggedIn
}

// PutManifest stores a manifest's exact bytes under a tag or digest.
func (r *Repository) PutManifest(ctx context.Context, reference, mediaType string, manifest []byte) error {
	var target name.Reference = r.name.Tag(reference)
	if strings.Contains(reference, ":") {
		target = r.name.Digest(reference)
	}
	err := r.push(ctx, r.loggedIn, func(pusher *remote.Pusher) error {
		return pusher.Put(ctx, target, rawManifest{mediaType, manifest})
	})
	return r.failure("push a manifest to", err)
}

// push runs a write with the retries of this package in place of the library's.
func (r *Repository) push(ctx context.Context, loggedIn http.RoundTripper, write func(*remote.Pusher) error) error {
	neverRetry := func(error) bool { return false }
	pusher, err := remote.NewPusher(remote.WithTransport(loggedIn), remote.WithRetryPredicate(neverRetry))
	if err != nil {
		return err
	}
	return r.retry(ctx, func() error { return withoutURL(write(pusher)) })
}

// rawBlob adapts a blob to the library's interface. Its bytes are sent as they are, compressed or not.
type rawBlob struct {
	descriptor ocispec.Descriptor
	open       Opener
}

func (b rawBlob) Compressed() (io.ReadCloser, error) { return b.open() }
func (b rawBlob) Size() (int64, error)               { return b.descriptor.Size, nil }

func (b rawBlob) Digest() (v1.Hash, error) {
	algorithm, hex, _ := strings.Cut(b.descriptor.Digest.String(), ":")
	return v1.Hash{Algorithm: algorithm, Hex: hex}, nil
}

// MediaType is the same for every blob, since the library would leave out a layer of a non-distributable type.
func (rawBlob) MediaType() (types.MediaType, error) { return "application/octet-stream", nil }

// rawManifest adapts a manifest or an index to the library's interface.
type rawManifest struct {
	mediaType string
	data      []byte
}

func (m rawManifest) RawManifest() ([]byte, error)        { return m.data, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.MediaType(m.mediaType), nil }
