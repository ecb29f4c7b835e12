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

	"github.com/devload/devload/internal/base/notice"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
)

// fetchesAtOnce is as many layers as Docker and containerd download side by side.
const fetchesAtOnce = 3

// Size returns the length of a blob that can be read, or fs.ErrNotExist. It is -1 if the registry does not tell it.
func (i *Image) Size(ctx context.Context, blob digest.Digest) (int64, error) {
	held, lack := i.cache.whole(blob)
	if lack == nil {
		return held.size, nil
	}
	remote, err := i.connect(ctx, lack)
	if err != nil {
		return 0, err
	}
	return remote.Size(ctx, blob)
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
	remote, err := i.connect(ctx, nil)
	if err != nil {
		return nil, err
	}
	return remote.Open(ctx, blob.Digest)
}

// announcePauses keeps the nodes that wait for a long download from counting as stalled.
// The connection to the registry has a limit of its own.
func announcePauses(ctx context.Context) (stop func()) {
	const every = 250 * time.Millisecond
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for sleep.For(ctx, every) == nil {
			notice.Send(ctx, notice.Notice{Pause: every})
		}
	}()
	return stop
}

func (i *Image) obtain(ctx context.Context, blob ocispec.Descriptor) (*heldBlob, error) {
	held, lack := i.cache.whole(blob.Digest)
	if lack == nil {
		return held, nil
	}
	if !i.cache.takes(blob.Digest) || blob.Size > i.cache.options.Limit {
		return nil, errNotKept
	}
	remote, err := i.connect(ctx, lack)
	if err != nil {
		return nil, err
	}
	return i.cache.obtain(ctx, blob.Digest, func(to io.Writer) error {
		body, err := remote.Open(ctx, blob.Digest)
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
}

// Fill fetches the layers that the cache lacks, even if the nodes have them, since a later cluster will not.
// It does not read those that are there, which would slow every load.
func (i *Image) Fill(ctx context.Context, layers []ocispec.Descriptor) error {
	missing := slices.DeleteFunc(slices.Clone(layers), func(layer ocispec.Descriptor) bool {
		held := i.cache.hold(layer.Digest)
		return !i.cache.takes(layer.Digest) || held != nil && held.size == layer.Size
	})
	isOffline := i.cache.options.Offline || i.unreachable != nil
	if len(missing) == 0 || isOffline {
		return nil // A layer that the nodes lack too fails when it is asked for.
	}
	if size := totalSize(layers); size > i.cache.options.Limit {
		i.cache.warn(fmt.Sprintf("%s has %s, which is more than the cache keeps; "+
			"raise Options.CacheSize to load it offline", i.name.Short, formatSize(size)))
		return nil
	}
	notice.Send(ctx, notice.Notice{Text: fmt.Sprintf("Fetching %s (%s)", i.name.Short, formatSize(totalSize(missing)))})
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
