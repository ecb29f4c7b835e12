package pulled

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
)

// patience is how long a registry may be silent, where the cache has an earlier answer.
const patience = 5 * time.Second

// Image is one tag or digest of a repository. Its registry is reached only when the cache will not do.
type Image struct {
	cache *Cache
	name  Name
	root  []byte // The manifest or index that the name stands for.

	options registry.Options
	mu      sync.Mutex
	remote  *registry.Repository
	// unreachable is why the registry is asked nothing more.
	unreachable error
}

// Name says which image to open.
type Name struct {
	Repository string // With its host.
	Reference  string // A tag or a digest.
	Short      string // As messages spell the image.
}

func (n Name) withTag() string { return n.Repository + ":" + n.Reference }

// Open finds what a name stands for. One that its registry lacks gives fs.ErrNotExist.
// The caller must Close the image.
func (c *Cache) Open(ctx context.Context, name Name, options registry.Options) (*Image, error) {
	image := &Image{cache: c, name: name, options: options}
	pinned, err := digest.Parse(name.Reference)
	if err == nil {
		image.root, err = image.Manifest(ctx, pinned)
	} else {
		image.root, err = image.resolveTag(ctx)
	}
	if err != nil {
		image.Close()
		return nil, err
	}
	return image, nil
}

// Name returns the image's name as messages spell it.
func (i *Image) Name() string { return i.name.Short }

// Root returns the manifest or index that the name stands for.
func (i *Image) Root() []byte { return i.root }

// Remember makes this image the one that its tag stands for offline.
func (i *Image) Remember() {
	if _, err := digest.Parse(i.name.Reference); err != nil && !i.cache.options.Offline {
		i.cache.rememberAnswer(i.name.withTag(), digest.FromBytes(i.root))
	}
}

// RememberIfFirst is Remember for an image whose layers may be missing, which must not displace a whole one.
func (i *Image) RememberIfFirst() {
	if i.cache.lastAnswer(i.name.withTag()) == "" {
		i.Remember()
	}
}

// Close ends the connections.
func (i *Image) Close() {
	if i.remote != nil {
		i.remote.Close()
	}
}

// connect logs in once. lack is why the cache does not have what is wanted.
func (i *Image) connect(ctx context.Context, lack error) (*registry.Repository, error) {
	if i.cache.options.Offline {
		return nil, i.errOffline(lack)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.remote != nil || i.unreachable != nil {
		return i.remote, i.unreachable
	}
	var err error
	i.remote, err = registry.Open(ctx, i.name.Repository, registry.Pull, i.options)
	return i.remote, err
}

func (i *Image) errOffline(lack error) error {
	const fix = "load it once without Options.Offline"
	switch {
	case i.cache.options.Limit <= 0:
		return problem.Usage.Errorf("Options.Offline needs the cache, which Options.CacheSize turns off; set a size")
	case errors.Is(lack, errDamaged):
		return problem.BadArchive.Errorf("%s cannot be loaded offline, since %w; %s", i.name.Short, lack, fix)
	case i.root == nil:
		return problem.ImageNotFound.Errorf("%s is not in the cache; %s", i.name.Short, fix)
	}
	return problem.ImageNotFound.Errorf("the cache lacks a part of %s that these nodes need; %s", i.name.Short, fix)
}

// resolveTag asks the registry, and falls back on its last answer.
func (i *Image) resolveTag(ctx context.Context) ([]byte, error) {
	earlier, lack := i.cache.document(i.cache.lastAnswer(i.name.withTag()))
	if lack != nil {
		return i.fetchManifest(ctx, i.name.Reference, lack)
	}
	if i.cache.options.Offline {
		return earlier, nil
	}
	limited, cancel := untilSilent(ctx)
	defer cancel()
	current, err := i.askForDigest(limited)
	switch {
	case err == nil:
		return i.Manifest(ctx, current)
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case limited.Err() != nil:
		err = problem.RegistryUnreachable.Errorf("the registry of %s gave no answer within %s", i.name.Short, patience)
	case problem.CodeOf(err) != problem.RegistryUnreachable:
		return nil, err // A registry that refuses the user, or has dropped the tag, has answered.
	}
	i.Close()
	i.remote, i.unreachable = nil, err
	i.cache.warn(fmt.Sprintf("%s is taken from the cache, and may be outdated: %s", i.name.Short, err))
	return earlier, nil
}

// untilSilent ends if the first request has no answer in time. A registry that answers slowly is waited for,
// and so is a credential helper, since the last answer may be an older image.
func untilSilent(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	var hasAnswered atomic.Bool
	giveUp := func() {
		if !hasAnswered.Load() {
			cancel()
		}
	}
	startClock := sync.OnceFunc(func() { time.AfterFunc(patience, giveUp) })
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:              func(string) { startClock() },
		GotFirstResponseByte: func() { hasAnswered.Store(true) },
	}), cancel
}

// askForDigest reads the manifest itself only from a registry that does not tell its digest otherwise.
func (i *Image) askForDigest(ctx context.Context) (digest.Digest, error) {
	remote, err := i.connect(ctx, nil)
	if err != nil {
		return "", err
	}
	if told, _ := remote.DigestOf(ctx, i.name.Reference); told != "" {
		return told, nil
	}
	manifest, err := i.fetchManifest(ctx, i.name.Reference, nil)
	return digest.FromBytes(manifest), err
}

// Manifest reads a manifest or an index. The caller checks it against its digest.
func (i *Image) Manifest(ctx context.Context, manifest digest.Digest) ([]byte, error) {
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
	remote, err := i.connect(ctx, lack)
	if err != nil {
		return nil, err
	}
	data, err := remote.Manifest(ctx, reference)
	if err != nil {
		return nil, err
	}
	if own := digest.FromBytes(data); i.cache.takes(own) {
		// A cache that cannot take it has warned of that.
		_, _ = i.cache.obtain(ctx, own, func(to io.Writer) error {
			_, err := io.Copy(to, bytes.NewReader(data))
			return err
		})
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
