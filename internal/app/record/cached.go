package record

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/cache"
)

// CachedBlobs tells the blobs of every project's last builds.
func CachedBlobs(store cache.Cache) func(digest.Digest) bool {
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
		}
		_ = json.NewDecoder(file).Decode(&document) // A wasm binary has no children.
		needed[document.Config.Digest] = true
		for _, layer := range document.Layers {
			needed[layer.Digest] = true
		}
		for _, manifest := range document.Manifests {
			mark(manifest.Digest)
		}
	}
	all := filepath.Join(filepath.Dir(store.Folder), buildsFolder)
	projects, _ := os.ReadDir(all) // No folder means no builds.
	for _, project := range projects {
		builds, _ := readBuilds(filesIn(filepath.Join(all, project.Name())))
		for _, build := range builds {
			mark(digest.Digest(strings.TrimPrefix(build.Source, cache.Prefix)))
		}
	}
	return func(blob digest.Digest) bool { return needed[blob] }
}
