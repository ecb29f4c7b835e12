// Package pulled reads images from registries through a cache on disk, so that no blob is fetched twice
// and a cluster can be filled with no network.
//
// Nothing in the cache is trusted: a blob is checked against its digest before any of it is used.
package pulled

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/pkg/event"
)

// Options are the settings of a Cache.
type Options struct {
	// Limit is the most bytes to keep. If it is zero, the cache is neither read nor written.
	Limit   int64
	Offline bool // No registry is asked.
}

// Cache is one run's use of the cache. It is safe for concurrent use, also beside other processes.
type Cache struct {
	options Options
	// warnf emits a warning that is shown once, though every layer may have the same trouble.
	warnf func(format string, args ...any)
	// store has no folder if the cache is turned off, or if no folder can be written.
	store func() cache.Cache

	mu sync.Mutex
	// held are the blobs that this run relies on. They stay open, so they remain readable if another run trims the
	// cache.
	held   map[digest.Digest]*heldBlob
	images []*Image // The images that may have connected to their registry.
}

type heldBlob struct {
	file    *os.File
	size    int64
	isWhole func() bool
}

func (b *heldBlob) reader() io.Reader { return io.NewSectionReader(b.file, 0, b.size) }

// New touches no file yet. The cache's warnings go to the listeners of ctx. The caller must Close the cache.
func New(ctx context.Context, options Options) *Cache {
	c := &Cache{options: options, held: map[digest.Digest]*heldBlob{}}
	c.warnf = func(format string, args ...any) { event.WarnOncef(ctx, format, args...) }
	c.store = sync.OnceValue(func() cache.Cache { return c.findStore(ctx) })
	return c
}

func (c *Cache) findStore(ctx context.Context) cache.Cache {
	if c.options.Limit <= 0 {
		return cache.Cache{}
	}
	store, err := cache.Pulled(ctx)
	if err != nil {
		c.warnf("fetched images are not cached: %s", err)
		return cache.Cache{}
	}
	adoptPublic(store)
	return store
}

// Close finds out which of the fetched images are public, and ends their connections.
// It trims the cache to its limit, if this run has used it.
func (c *Cache) Close(ctx context.Context) {
	var closing sync.WaitGroup
	for _, image := range c.images {
		closing.Go(func() {
			image.share(ctx)
			image.remote.Close()
		})
	}
	closing.Wait()
	c.mu.Lock()
	held := maps.Clone(c.held)
	c.mu.Unlock()
	var used int64
	for _, blob := range held {
		used += blob.size
		_ = blob.file.Close() // It was only read.
	}
	if len(held) == 0 {
		return
	}
	if used > c.options.Limit {
		c.warnf("the cache keeps only %s of these images' %s; raise --cache-size to load them offline",
			formatSize(c.options.Limit), formatSize(used))
	}
	c.store().Shrink(c.options.Limit)
	trimPublic(c.store())
}

func formatSize(bytes int64) string { return humanize.Bytes(uint64(max(0, bytes))) }

// accepts reports whether a blob with this digest can be stored in the cache.
func (c *Cache) accepts(blob digest.Digest) bool {
	return c.store().Folder != "" && blob.Validate() == nil && blob.Algorithm() == digest.SHA256
}

// hold opens a cached blob without reading it. It returns nil if the blob is not in the cache.
func (c *Cache) hold(blob digest.Digest) *heldBlob {
	if !c.accepts(blob) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if held := c.held[blob]; held != nil {
		return held
	}
	path := c.store().Path(blob)
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	held := &heldBlob{file: file}
	if info, err := file.Stat(); err == nil {
		held.size = info.Size()
	}
	held.isWhole = sync.OnceValue(func() bool {
		found, err := digest.FromReader(held.reader())
		return err == nil && found == blob
	})
	markUsed(path)
	c.held[blob] = held
	return held
}

func markUsed(path string) {
	_ = os.Chtimes(path, time.Time{}, time.Now()) // This fails in a read-only cache, which is never trimmed anyway.
}

// errDamaged means that a cached blob does not match its digest.
var errDamaged = errors.New("its copy in the cache is damaged")

// whole returns a blob that matches its digest. The error is fs.ErrNotExist or errDamaged.
func (c *Cache) whole(blob digest.Digest) (*heldBlob, error) {
	held := c.hold(blob)
	if held == nil {
		return nil, fs.ErrNotExist
	}
	if !held.isWhole() {
		return nil, errDamaged
	}
	return held, nil
}

// release forgets a damaged blob, so that a new copy can take its place.
func (c *Cache) release(blob digest.Digest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held := c.held[blob]; held != nil {
		_ = held.file.Close() // Windows cannot replace a file that is open.
		delete(c.held, blob)
	}
}

// errNotKept means that the cache cannot store a blob. The blob can still be read from its registry.
var errNotKept = errors.New("the cache cannot be written")

// obtain returns a verified blob. If the cache lacks the blob, obtain calls fetch to write it.
// Runs that want the same blob take turns, so that only the first of them fetches it.
func (c *Cache) obtain(ctx context.Context, blob digest.Digest, fetch func(io.Writer) error) (*heldBlob, error) {
	if held, err := c.whole(blob); err == nil {
		return held, nil
	}
	unlock, err := c.lock(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer unlock()
	held, err := c.whole(blob)
	if errors.Is(err, errDamaged) {
		// Another run may have replaced the damaged file since this run opened it.
		c.release(blob)
		held, err = c.whole(blob)
	}
	if err == nil {
		return held, nil
	}
	if errors.Is(err, errDamaged) {
		c.warnf("%s was damaged in the cache, and is fetched again", blob)
		c.release(blob)
		_ = os.Remove(c.store().Path(blob)) // The new copy would replace it anyway.
	}
	return c.put(blob, fetch)
}

func (c *Cache) put(blob digest.Digest, fetch func(io.Writer) error) (*heldBlob, error) {
	_, err := c.store().Put("", fetch)
	if unwritable, isOfDisk := errors.AsType[*fs.PathError](err); isOfDisk {
		c.warnf("fetched images are not cached: %s", cache.WithoutDraft(unwritable))
		return nil, errNotKept
	}
	if err != nil {
		return nil, err
	}
	held := c.hold(blob)
	if held == nil {
		return nil, errNotKept // Another run has trimmed it already.
	}
	return held, nil
}

// lock uses one file for all blobs whose digests start alike, so there are few lock files and none need be removed.
// The system frees a lock when its process dies.
func (c *Cache) lock(ctx context.Context, blob digest.Digest) (unlock func(), _ error) {
	const tryEvery = 20 * time.Millisecond
	folder := filepath.Join(c.store().Folder, "locks")
	_ = os.MkdirAll(folder, 0o750) // The lock then fails.
	lock := flock.New(filepath.Join(folder, blob.Encoded()[:2]))
	// On a file system without locks, a blob may be fetched twice, but still appears whole or not at all.
	_, _ = lock.TryLockContext(ctx, tryEvery)
	unlock = func() { _ = lock.Close() }
	if ctx.Err() != nil {
		unlock()
		return nil, context.Cause(ctx)
	}
	return unlock, nil
}

// lastDigest returns the digest that a tag had when its image was last fetched, or "".
func (c *Cache) lastDigest(name string) digest.Digest {
	if c.store().Folder == "" {
		return ""
	}
	key := digest.FromString(name)
	manifest := digest.Digest(c.store().Recall(key))
	if manifest.Validate() != nil {
		return ""
	}
	markUsed(c.store().NotePath(key))
	return manifest
}

// rememberDigest records a tag's digest, and reports whether that changed the cache.
func (c *Cache) rememberDigest(name string, manifest digest.Digest) bool {
	if c.store().Folder == "" || c.lastDigest(name) == manifest {
		return false
	}
	err := c.store().Remember(digest.FromString(name), []byte(manifest))
	if err != nil {
		c.warnf("the cache cannot note what %s stands for, so an offline load will not find this image: %s",
			name, err)
	}
	return err == nil
}
