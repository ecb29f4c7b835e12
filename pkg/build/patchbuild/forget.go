package patchbuild

import (
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
)

// Forget removes what the caches have noted of an image's files. It takes a build's Notes, and returns the bytes freed.
func Forget(notes digest.Digest, dryRun bool) (freed int64) {
	if notes.Validate() != nil {
		return 0
	}
	for _, place := range cache.Places() {
		store := place.Cache()
		keys := []digest.Digest{notes, sentKey(notes)}
		if last, err := openRecord(store.NotePath(notes)); err == nil {
			keys = append(keys, configKey(last.EngineID))
			for _, layer := range last.DiffIDs {
				keys = append(keys, listingKey(layer))
			}
			last.close()
		}
		for _, key := range keys {
			freed += cache.Remove(store.NotePath(key), dryRun)
		}
	}
	return freed
}
