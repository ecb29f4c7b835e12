package build

import (
	"context"
	"encoding/json"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/pkg/image"
)

// writableCache is where a builder that needs no engine puts its image.
func writableCache(ctx context.Context) (cache.Cache, error) {
	store, err := cache.Writable(ctx)
	if err != nil {
		return cache.Cache{}, setupError{err}
	}
	return store, nil
}

// inCache is the result of a build that has put an index or a wasm binary in the cache.
func inCache(root ocispec.Descriptor) Result {
	return Result{Source: image.Source{From: cache.Prefix + root.Digest.String()}}
}

func putJSON[Document any](store cache.Cache, mediaType string, document Document) (ocispec.Descriptor, error) {
	data, err := json.Marshal(document)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return store.PutBytes(mediaType, data)
}
