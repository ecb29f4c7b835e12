package upload

import (
	"context"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Mounts remembers which repository has a blob, so that other repositories of that registry can mount it from there.
// An entry is only a hint: if the registry declines the mount, the blob is sent.
// The zero value is ready, and safe for concurrent uploads.
type Mounts struct {
	mu      sync.Mutex
	sources map[registryBlob]mountSource
	claims  map[registryBlob]chan struct{} // The blobs that are being sent. A channel closes when that ends.
}

// registryBlob is a blob anywhere in one registry.
type registryBlob struct {
	host   string
	digest digest.Digest
}

// mountSource is a repository that has a blob, and the blob's size.
type mountSource struct {
	path string
	size int64
}

func (m *Mounts) add(host string, blob ocispec.Descriptor, path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sources == nil {
		m.sources = map[registryBlob]mountSource{}
	}
	m.sources[registryBlob{host, blob.Digest}] = mountSource{path, blob.Size}
}

func (m *Mounts) find(host string, blob digest.Digest) (mountSource, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	source, known := m.sources[registryBlob{host, blob}]
	return source, known
}

// claim returns the path of a repository to mount a blob from. If there is none, the caller must send the blob, and
// other callers wait until it calls release. If it has not added the blob by then, one of them takes over.
func (m *Mounts) claim(ctx context.Context, host string, blob digest.Digest) (from string, release func(), err error) {
	key := registryBlob{host, blob}
	for {
		m.mu.Lock()
		if source, known := m.sources[key]; known {
			m.mu.Unlock()
			return source.path, func() {}, nil
		}
		released, claimed := m.claims[key]
		if !claimed {
			release = m.claimLocked(key)
			m.mu.Unlock()
			return "", release, nil
		}
		m.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
			return "", nil, context.Cause(ctx)
		}
	}
}

func (m *Mounts) claimLocked(key registryBlob) (release func()) {
	if m.claims == nil {
		m.claims = map[registryBlob]chan struct{}{}
	}
	released := make(chan struct{})
	m.claims[key] = released
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.claims, key)
		close(released)
	}
}
