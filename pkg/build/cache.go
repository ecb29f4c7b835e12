package build

import (
	"encoding/json"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/pkg/image"
)

// writableCache is where a builder that needs no engine puts its image.
func (r Request) writableCache() (cache.Cache, error) {
	store, err := cache.Writable(r.Options.warn)
	if err != nil {
		return cache.Cache{}, setupError{err}
	}
	return store, nil
}

// inCache is the source that opens an index or a wasm binary in the cache.
func inCache(root ocispec.Descriptor) image.Source {
	return image.Source{From: cache.Prefix + root.Digest.String()}
}

func putJSON[Document any](store cache.Cache, mediaType string, document Document) (ocispec.Descriptor, error) {
	data, err := json.Marshal(document)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return store.PutBytes(mediaType, data)
}
