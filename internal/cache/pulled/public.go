package pulled

// The public folder is the part of the cache that anybody could have fetched. CI may save it where strangers can read
// it, and restore it on a machine whose cache is empty.
//
// A file enters it only on proof: it was fetched with no credentials, or the registry has just offered it to a
// client with none. Its files are hard links to the cache's files, so they take no room.

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/event"
)

const (
	// publicFolder is next to the cache's own folder. action.yml names it too.
	publicFolder = "pulled-public-v1"
	// proofLimit is the time allowed for proving that one image is public. After that, the image stays private.
	proofLimit = 10 * time.Second
	// sampleSize is enough of a blob to distinguish it from a login page.
	sampleSize = 512
)

func publicPartOf(store cache.Cache) cache.Cache {
	return cache.Cache{Folder: filepath.Join(filepath.Dir(store.Folder), publicFolder)}
}

// onlyPublic calls do for each file of the public folder that the cache lacks, with its path in both folders.
func onlyPublic(store cache.Cache, do func(public, own string)) {
	anyBlob := digest.FromString("")
	publicBlobs, ownBlobs := filepath.Dir(publicPartOf(store).Path(anyBlob)), filepath.Dir(store.Path(anyBlob))
	files, _ := os.ReadDir(publicBlobs) // No folder means no files.
	for _, file := range files {
		own := filepath.Join(ownBlobs, file.Name())
		_, err := os.Lstat(own)
		if isDraft := strings.HasPrefix(file.Name(), "."); err != nil && !isDraft {
			do(filepath.Join(publicBlobs, file.Name()), own)
		}
	}
}

// adoptPublic adds the files that CI has restored to the cache. What cannot be linked is fetched again.
func adoptPublic(store cache.Cache) {
	onlyPublic(store, func(public, own string) { _ = os.Link(public, own) })
}

// trimPublic removes the public files that were trimmed from the cache.
func trimPublic(store cache.Cache) {
	onlyPublic(store, func(public, _ string) { _ = os.Remove(public) })
}

func (c *Cache) isPublic(blob digest.Digest) bool {
	own, ownErr := os.Stat(c.store().Path(blob))
	public, err := os.Stat(publicPartOf(c.store()).Path(blob))
	return ownErr == nil && err == nil && os.SameFile(own, public)
}

// makePublic ignores failures. A blob that stays private only has to be fetched again on another machine.
func (c *Cache) makePublic(blob digest.Digest) {
	if c.isPublic(blob) {
		return
	}
	public := publicPartOf(c.store()).Path(blob)
	_ = os.MkdirAll(filepath.Dir(public), 0o750)
	_ = os.Remove(public) // It may be a damaged copy, which the cache has replaced.
	_ = os.Link(c.store().Path(blob), public)
}

// noteUse adds a part of the image to its manifests or blobs.
func (i *Image) noteUse(parts map[digest.Digest]bool, part digest.Digest) {
	i.mu.Lock()
	defer i.mu.Unlock()
	parts[part] = true
}

func (i *Image) noteChange() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.hasChanged = true
}

// noteFetched is called when the registry has sent a part of the image, and the cache has it.
func (i *Image) noteFetched(part digest.Digest) {
	i.noteChange()
	if i.remote.IsAnonymous() {
		i.cache.makePublic(part)
	}
}

// share makes the rest of the image public, with its tag, if a client with no credentials can get all of that.
// It does so only after a change, so that loading a private image again costs no requests.
func (i *Image) share(ctx context.Context) {
	i.mu.Lock()
	hasChanged, manifests, blobs := i.hasChanged, maps.Clone(i.manifests), maps.Clone(i.blobs)
	i.mu.Unlock()
	if !hasChanged || i.root == nil {
		return
	}
	root := digest.FromBytes(i.root)
	manifests[root] = true
	needsNoProof := func(part digest.Digest, _ bool) bool { return i.cache.hold(part) == nil || i.cache.isPublic(part) }
	maps.DeleteFunc(manifests, needsNoProof)
	maps.DeleteFunc(blobs, needsNoProof)
	isProven := len(manifests)+len(blobs) == 0 && i.remote.IsAnonymous()
	if !isProven && !i.isOpenToAll(ctx, manifests, blobs) {
		return
	}
	maps.Copy(blobs, manifests)
	for part := range blobs {
		i.cache.makePublic(part)
	}
	if i.name.pinned() == "" && i.cache.lastDigest(i.name.withTag()) == root {
		_ = publicPartOf(i.cache.store()).Remember(digest.FromString(i.name.withTag()), []byte(root))
	}
}

// isOpenToAll asks, without credentials, for the name and for each of these parts, since a public manifest may list a
// private blob.
func (i *Image) isOpenToAll(ctx context.Context, manifests, blobs map[digest.Digest]bool) bool {
	ctx, cancel := context.WithTimeout(event.Drop(ctx, event.Waiting), proofLimit)
	defer cancel()
	anonymous, err := i.remote.Anonymously(ctx)
	if err != nil {
		return false
	}
	defer anonymous.Close()
	root := digest.FromBytes(i.root)
	if !standsFor(ctx, anonymous, i.name.Reference, root) {
		return false
	}
	for manifest := range manifests {
		if manifest != root && !standsFor(ctx, anonymous, manifest.String(), manifest) {
			return false
		}
	}
	for blob := range blobs {
		held := i.cache.hold(blob)
		if held == nil {
			return false
		}
		start, err := io.ReadAll(io.LimitReader(held.reader(), sampleSize))
		if err != nil || !anonymous.Serves(ctx, blob, start) {
			return false
		}
	}
	return true
}

func standsFor(ctx context.Context, repository *registry.Repository, reference string, manifest digest.Digest) bool {
	reported, err := repository.DigestOf(ctx, reference)
	if err != nil || reported != "" {
		return reported == manifest
	}
	data, err := repository.Manifest(ctx, reference)
	return err == nil && digest.FromBytes(data) == manifest
}
