package record

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/cache"
)

// CachedBlobs returns a test for the blobs of every project's last builds.
func CachedBlobs(store cache.Cache) func(digest.Digest) bool {
	var builds []Build
	for _, each := range storedIn(filepath.Join(filepath.Dir(store.Folder), buildsFolder)) {
		builds = append(builds, each.Build)
	}
	needed := blobsOf(store, builds)
	return func(blob digest.Digest) bool { return needed[blob] }
}

// DropBlobs removes the blobs of some builds from the caches, but none that a kept build has. It returns the bytes.
func DropBlobs(gone, kept []Build, dryRun bool) (freed int64) {
	for _, place := range cache.Places() {
		store := place.Cache()
		needed := blobsOf(store, kept)
		for blob := range blobsOf(store, gone) {
			if !needed[blob] && blob.Validate() == nil {
				freed += cache.Remove(store.Path(blob), dryRun)
			}
		}
	}
	return freed
}

func blobsOf(store cache.Cache, builds []Build) map[digest.Digest]bool {
	needed := map[digest.Digest]bool{}
	var mark func(digest.Digest)
	mark = func(blob digest.Digest) {
		if blob.Validate() != nil || needed[blob] {
			return
		}
		needed[blob] = true
		file, err := os.Open(store.Path(blob))
		if err != nil {
			return
		}
		defer file.Close()
		var document struct {
			Config            ocispec.Descriptor
			Manifests, Layers []ocispec.Descriptor
			Annotations       map[string]string
		}
		_ = json.NewDecoder(file).Decode(&document) // A wasm binary has no children.
		needed[document.Config.Digest] = true
		if document.Annotations[cache.BaseAnnotation] != "" && len(document.Layers) > 0 {
			document.Layers = document.Layers[len(document.Layers)-1:] // The others are in the engine.
		}
		for _, layer := range document.Layers {
			needed[layer.Digest] = true
		}
		for _, manifest := range document.Manifests {
			mark(manifest.Digest)
		}
	}
	for _, build := range builds {
		if root, isCached := strings.CutPrefix(build.Source, cache.Prefix); isCached {
			mark(digest.Digest(root))
		}
	}
	return needed
}
