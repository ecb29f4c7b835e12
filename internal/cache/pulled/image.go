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

// Image is one tag or digest of a repository. Its registry is reached only when the cache will not do.
type Image struct {
	cache *Cache
	name  Name
	root  []byte // The manifest or index that the name stands for.
	// isCached is true if the root came from the cache without a word from the registry.
	isCached bool

	remote *registry.Reader
	// unreachable is why the registry is asked nothing.
	unreachable error

	mu        sync.Mutex
	manifests map[digest.Digest]bool // Those that were read or fetched.
	blobs     map[digest.Digest]bool // Likewise, the configs and layers.
	hasNews   bool                   // The cache has learnt something about this image.
	failure   error                  // Of a request for a blob.
}

// Name says which image to open.
type Name struct {
	Repository string // With its host.
	Reference  string // A tag or a digest.
	Short      string // As messages spell the image.
}

func (n Name) withTag() string { return n.Repository + ":" + n.Reference }

// pinned is empty for a name with a tag.
func (n Name) pinned() digest.Digest {
	pinned, err := digest.Parse(n.Reference)
	if err != nil {
		return ""
	}
	return pinned
}

// Open finds what a name stands for in its registry now, or offline, what it stood for last.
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
		known = c.lastAnswer(name.withTag())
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

// Earlier returns what a tag stood for when it was last fetched, or nil. It asks no registry:
// a part that the cache lacks fails with the error why.
func (c *Cache) Earlier(name Name, why error) *Image {
	root, err := c.document(c.lastAnswer(name.withTag()))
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

// IsCached reports whether the image came from the cache without a word from its registry.
func (i *Image) IsCached() bool { return i.isCached }

// Remember makes this image the one that its tag stands for offline.
func (i *Image) Remember() {
	if i.name.pinned() == "" && !i.isCached && i.cache.rememberAnswer(i.name.withTag(), digest.FromBytes(i.root)) {
		i.noteNews()
	}
}

// RememberIfFirst is Remember for an image whose layers may be missing, which must not displace a whole one.
func (i *Image) RememberIfFirst() {
	if i.cache.lastAnswer(i.name.withTag()) == "" {
		i.Remember()
	}
}

// reader fails if the registry must not be asked. lack is why the cache does not have what is wanted.
func (i *Image) reader(lack error) (*registry.Reader, error) {
	if i.cache.options.Offline {
		return nil, i.errOffline(lack)
	}
	return i.remote, i.unreachable
}

func (i *Image) errOffline(lack error) error {
	const fix = "load it once without --offline"
	switch {
	case i.cache.options.Limit <= 0:
		return problem.Usage.Errorf("--offline needs the cache, which --cache-size turns off; set a size")
	case errors.Is(lack, errDamaged):
		return problem.BadArchive.Errorf("%s cannot be loaded offline, since %w; %s", i.name.Short, lack, fix)
	case i.root == nil:
		return problem.ImageNotFound.Errorf("%s is not in the cache; %s", i.name.Short, fix)
	}
	return problem.ImageNotFound.Errorf("the cache lacks a part of %s that these nodes need; %s", i.name.Short, fix)
}

// resolveTag asks for the digest first, since the cache may have the manifest, and reading one counts as a pull.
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
		return nil, headErr // An outage does not take a refusal back.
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
	data, lack := i.cache.document(manifest)
	if lack == nil {
		return data, nil
	}
	return i.fetchManifest(ctx, manifest.String(), lack)
}

func (i *Image) fetchManifest(ctx context.Context, reference string, lack error) ([]byte, error) {
	remote, err := i.reader(lack)
	if err != nil {
		return nil, err
	}
	data, err := remote.Manifest(ctx, reference)
	if err != nil {
		return nil, err
	}
	if own := digest.FromBytes(data); i.cache.takes(own) {
		// A cache that cannot take it has warned of that.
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
