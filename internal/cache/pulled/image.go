package pulled

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
)

// Image is one tag or digest of a repository. Its registry is reached only when the cache cannot answer.
type Image struct {
	cache *Cache
	name  Name
	root  []byte // The manifest or index that the name stands for.
	// isCached is true if the root came from the cache and the registry did not confirm it.
	isCached bool

	remote *registry.Reader
	// unreachable is the outage that keeps this image from asking its registry, if any.
	unreachable error

	mu         sync.Mutex
	manifests  map[digest.Digest]bool // The manifests that were read or fetched.
	blobs      map[digest.Digest]bool // The configs and layers that were read or fetched.
	hasChanged bool                   // This run has cached a part of this image, or its tag.
	failure    error                  // The failure of a request for a blob.
}

// Name says which image to open.
type Name struct {
	Repository string // With its host.
	Reference  string // A tag or a digest.
	Short      string // The image's name in messages.
}

func (n Name) withTag() string { return n.Repository + ":" + n.Reference }

// pinned returns the name's digest, or "" for a name with a tag.
func (n Name) pinned() digest.Digest {
	pinned, err := digest.Parse(n.Reference)
	if err != nil {
		return ""
	}
	return pinned
}

// Open asks the registry which image a name refers to. Offline, it returns the image that was last fetched.
// A digest can stand for only one image, so the cache alone may answer for it.
// A name that its registry lacks gives fs.ErrNotExist. The image can be read until the cache is closed.
func (c *Cache) Open(ctx context.Context, name Name, options registry.ReaderOptions) (*Image, error) {
	image := c.newImage(name)
	image.remote = registry.NewReader(name.Repository, options)
	c.mu.Lock()
	c.images = append(c.images, image)
	c.mu.Unlock()
	known := name.pinned()
	if known == "" {
		known = c.lastDigest(name.withTag())
	}
	earlier, err := c.document(known)
	switch {
	case err != nil:
		image.root, err = image.fetchManifest(ctx, name.Reference, err)
	case c.options.Offline || name.pinned() != "":
		image.root, image.isCached = earlier, true
	default:
		image.root, err = image.resolveTag(ctx)
	}
	if err != nil {
		return nil, err
	}
	return image, nil
}

// Earlier returns the image that was last fetched for a tag, or nil.
// That image asks no registry: reading a part that the cache lacks returns why as the error.
func (c *Cache) Earlier(name Name, why error) *Image {
	root, err := c.document(c.lastDigest(name.withTag()))
	if err != nil {
		return nil
	}
	image := c.newImage(name)
	image.root, image.isCached, image.unreachable = root, true, why
	return image
}

func (c *Cache) newImage(name Name) *Image {
	return &Image{cache: c, name: name, manifests: map[digest.Digest]bool{}, blobs: map[digest.Digest]bool{}}
}

// Root returns the manifest or index that the name stands for.
func (i *Image) Root() []byte { return i.root }

// IsCached reports whether the image came from the cache without its registry confirming it.
func (i *Image) IsCached() bool { return i.isCached }

// Remember makes this image the one that its tag stands for offline.
func (i *Image) Remember() {
	if i.name.pinned() == "" && !i.isCached && i.cache.rememberDigest(i.name.withTag(), digest.FromBytes(i.root)) {
		i.noteChange()
	}
}

// RememberIfFirst calls Remember only if the tag is new to the cache.
// An image whose layers may still be missing must not displace a complete one.
func (i *Image) RememberIfFirst() {
	if i.cache.lastDigest(i.name.withTag()) == "" {
		i.Remember()
	}
}

// reader fails if the registry must not be asked. miss is the reason why the cache could not answer.
func (i *Image) reader(miss error) (*registry.Reader, error) {
	if i.cache.options.Offline {
		return nil, i.errOffline(miss)
	}
	return i.remote, i.unreachable
}

func (i *Image) errOffline(miss error) error {
	const fix = "load it once without --offline"
	switch {
	case i.cache.options.Limit <= 0:
		return problem.Usage.Errorf("--offline needs the cache, which --cache-size turns off; set a size")
	case errors.Is(miss, errDamaged):
		return problem.BadArchive.Errorf("%s cannot be loaded offline, since %w; %s", i.name.Short, miss, fix)
	case i.root == nil:
		return problem.ImageNotFound.Errorf("%s is not in the cache; %s", i.name.Short, fix)
	}
	return problem.ImageNotFound.Errorf("the cache lacks a part of %s that these nodes need; %s", i.name.Short, fix)
}

// resolveTag asks for the digest first. The cache may have that manifest, and fetching it counts against rate limits.
func (i *Image) resolveTag(ctx context.Context) ([]byte, error) {
	current, headErr := i.remote.DigestOf(ctx, i.name.Reference)
	if current != "" {
		return i.rootWithDigest(ctx, current)
	}
	if registry.IsOutage(headErr) {
		return nil, headErr
	}
	root, err := i.fetchManifest(ctx, i.name.Reference, nil)
	if headErr != nil && registry.IsOutage(err) {
		return nil, headErr // The earlier refusal stands, so the cache may not answer.
	}
	return root, err
}

func (i *Image) rootWithDigest(ctx context.Context, current digest.Digest) ([]byte, error) {
	root, err := i.Manifest(ctx, current)
	if err == nil && current.Algorithm().FromBytes(root) != current {
		return nil, problem.BadArchive.Errorf("the manifest of %s is corrupt: "+
			"the registry's bytes do not match its digest; try again, or push the image again", i.name.Short)
	}
	return root, err
}

// Manifest reads a manifest or an index. The caller checks it against its digest.
func (i *Image) Manifest(ctx context.Context, manifest digest.Digest) ([]byte, error) {
	i.noteUse(i.manifests, manifest)
	if i.root != nil && manifest == digest.FromBytes(i.root) {
		return i.root, nil
	}
	data, miss := i.cache.document(manifest)
	if miss == nil {
		return data, nil
	}
	return i.fetchManifest(ctx, manifest.String(), miss)
}

func (i *Image) fetchManifest(ctx context.Context, reference string, miss error) ([]byte, error) {
	remote, err := i.reader(miss)
	if err != nil {
		return nil, err
	}
	data, err := remote.Manifest(ctx, reference)
	if err != nil {
		return nil, err
	}
	if own := digest.FromBytes(data); i.cache.accepts(own) {
		// If the cache cannot store the manifest, it has emitted a warning.
		_, err := i.cache.obtain(ctx, own, func(to io.Writer) error {
			_, err := io.Copy(to, bytes.NewReader(data))
			return err
		})
		if err == nil {
			i.noteFetched(own)
		}
	}
	return data, nil
}

// document reads a small blob from the cache. The error is fs.ErrNotExist or errDamaged.
func (c *Cache) document(blob digest.Digest) ([]byte, error) {
	held, err := c.whole(blob)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(held.reader(), registry.MaxManifestSize))
}
