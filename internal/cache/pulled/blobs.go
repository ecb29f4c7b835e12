package pulled

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/event"
)

// fetchesAtOnce is the number of layers that Docker and containerd download in parallel.
const fetchesAtOnce = 3

// Size returns the length of a blob that can be read, or fs.ErrNotExist.
// The length is -1 if the registry does not report it.
func (i *Image) Size(ctx context.Context, blob digest.Digest) (int64, error) {
	held, miss := i.cache.whole(blob)
	if miss == nil {
		return held.size, nil
	}
	remote, err := i.reader(miss)
	if err != nil {
		return 0, err
	}
	size, err := remote.Size(ctx, blob)
	return size, i.noteFailure(ctx, err)
}

// Open streams a config or a layer. The caller checks it against its digest.
func (i *Image) Open(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	stop := announcePauses(ctx)
	held, err := i.obtain(ctx, blob)
	stop()
	if err == nil {
		return io.NopCloser(held.reader()), nil
	}
	if !errors.Is(err, errNotKept) {
		return nil, err
	}
	return i.download(ctx, blob.Digest)
}

func (i *Image) download(ctx context.Context, blob digest.Digest) (io.ReadCloser, error) {
	remote, err := i.reader(nil)
	if err != nil {
		return nil, err
	}
	body, err := remote.Open(ctx, blob)
	if err != nil {
		return nil, i.noteFailure(ctx, err)
	}
	return watchedBody{body, func(err error) error { return i.noteFailure(ctx, err) }}, nil
}

// watchedBody passes the error of a failed download to noteFailure.
type watchedBody struct {
	io.ReadCloser
	noteFailure func(error) error
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.noteFailure(err)
	}
	return n, err
}

// noteFailure records err for Outage, and returns it. A refusal is never overwritten by a later outage.
func (i *Image) noteFailure(ctx context.Context, err error) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if err != nil && ctx.Err() == nil && (i.failure == nil || registry.IsOutage(i.failure)) {
		i.failure = err
	}
	return err
}

// Outage returns the outage that kept a blob from being read. It returns nil if the registry has refused any blob.
func (i *Image) Outage() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !registry.IsOutage(i.failure) {
		return nil
	}
	return i.failure
}

// Holds reports whether all these layers are in the cache. It does not read them.
func (i *Image) Holds(layers []ocispec.Descriptor) bool { return !slices.ContainsFunc(layers, i.lacks) }

func (i *Image) lacks(layer ocispec.Descriptor) bool {
	held := i.cache.hold(layer.Digest)
	return held == nil || held.size != layer.Size
}

// announcePauses keeps nodes that wait for the cache from counting as stalled.
// Reporting downloaded bytes would not be enough: no bytes arrive while another process fetches the blob, or while a
// large cached blob is hashed. The connection to the registry has its own time limit.
func announcePauses(ctx context.Context) (stop func()) {
	const every = 250 * time.Millisecond
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for sleep.For(ctx, every) == nil {
			event.Emit(ctx, event.Event{Kind: event.Waiting, Duration: every})
		}
	}()
	return stop
}

func (i *Image) obtain(ctx context.Context, blob ocispec.Descriptor) (*heldBlob, error) {
	i.noteUse(i.blobs, blob.Digest)
	held, miss := i.cache.whole(blob.Digest)
	if miss == nil {
		return held, nil
	}
	if !i.cache.accepts(blob.Digest) || blob.Size > i.cache.options.Limit {
		return nil, errNotKept
	}
	if _, err := i.reader(miss); err != nil {
		return nil, err
	}
	isFetched := false // Another process may fetch the blob first, from another repository.
	held, err := i.cache.obtain(ctx, blob.Digest, func(to io.Writer) error {
		isFetched = true
		body, err := i.download(ctx, blob.Digest)
		if err != nil {
			return err
		}
		defer body.Close()
		hash := blob.Digest.Verifier()
		if _, err := io.Copy(io.MultiWriter(to, hash), io.LimitReader(body, blob.Size)); err != nil {
			return err
		}
		if !hash.Verified() {
			return problem.BadArchive.Errorf("blob %s of %s is corrupt: the registry's bytes do not match its digest; "+
				"try again, or push the image again", blob.Digest, i.name.Short)
		}
		return nil
	})
	if err == nil && isFetched {
		i.noteFetched(blob.Digest)
	}
	return held, err
}

// Fill fetches the layers that the cache lacks, even if the nodes have them, since a later cluster will not.
// It does not check the layers that are cached already, since that would slow every load.
func (i *Image) Fill(ctx context.Context, layers []ocispec.Descriptor) error {
	var missing []ocispec.Descriptor
	for _, layer := range layers {
		i.noteUse(i.blobs, layer.Digest)
		if i.cache.accepts(layer.Digest) && i.lacks(layer) {
			missing = append(missing, layer)
		}
	}
	isOffline := i.cache.options.Offline || i.unreachable != nil
	if len(missing) == 0 || isOffline {
		return nil // If the nodes lack one of these layers too, reading it fails.
	}
	if size := totalSize(layers); size > i.cache.options.Limit {
		i.cache.warnf("%s has %s, which is more than the cache keeps; "+
			"raise --cache-size to load it offline", i.name.Short, formatSize(size))
		return nil
	}
	text := fmt.Sprintf("Fetching %s (%s)", i.name.Short, formatSize(totalSize(missing)))
	event.Emit(ctx, event.Event{Kind: event.Waiting, Text: text})
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetchesAtOnce)
	for _, layer := range missing {
		group.Go(func() error {
			_, err := i.obtain(ctx, layer)
			return err
		})
	}
	if err := group.Wait(); !errors.Is(err, errNotKept) {
		return err
	}
	return nil
}

func totalSize(blobs []ocispec.Descriptor) (size int64) {
	for _, blob := range blobs {
		size += blob.Size
	}
	return size
}
