package containerd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// List implements store.Store.
func (a *API) List(ctx context.Context) ([]store.Record, error) {
	var records []store.Record
	err := a.call(ctx, listNamesStep, func(ctx context.Context, c *connection) error {
		listed, err := c.images.List(ctx, &imagesapi.ListImagesRequest{})
		if err != nil {
			return err
		}
		blobs := map[digest.Digest]labels{}
		if err := c.eachBlob(ctx, func(blob digest.Digest, held labels) { blobs[blob] = held }); err != nil {
			return err
		}
		configs := configsByTarget(blobs)
		summaries := a.summarize(ctx, c, listed.GetImages())
		for _, image := range listed.GetImages() {
			target := digest.Digest(image.GetTarget().GetDigest())
			record := recordOf(image.GetName(), image.GetLabels())
			record.ID, record.Manifest = configs[target], target
			record.Snapshot = topSnapshot(blobs[record.ID], a.snapshotter)
			record.Size = summaries[target].size
			record.Platforms = summaries[target].platforms
			record.Ours = image.GetTarget().GetAnnotations()[ociarchive.FormatAnnotation] == ociarchive.Format
			records = append(records, record)
		}
		return ctx.Err()
	})
	slices.SortFunc(records, func(a, b store.Record) int { return cmp.Compare(a.Name, b.Name) })
	return records, err
}

// summary is what can be learnt only by reading an image's manifest and config.
type summary struct {
	size      int64
	platforms string
	isWhole   bool // Every document could be read, so the summary will not change.
}

// summarize reads only the targets that the last listing did not, since `devload dev` lists after each save.
func (a *API) summarize(ctx context.Context, c *connection, listed []*imagesapi.Image) map[digest.Digest]summary {
	targets := map[digest.Digest]*types.Descriptor{}
	for _, image := range listed {
		targets[digest.Digest(image.GetTarget().GetDigest())] = image.GetTarget()
	}
	var mu sync.Mutex
	summaries := map[digest.Digest]summary{}
	var reading errgroup.Group
	reading.SetLimit(callsAtOnce)
	for key, target := range targets {
		reading.Go(func() error {
			found := a.summaries[key]
			if !found.isWhole {
				found = readSummary(ctx, c, target, a.platform)
			}
			mu.Lock()
			defer mu.Unlock()
			summaries[key] = found
			return nil
		})
	}
	_ = reading.Wait() // A broken image is listed all the same, with what could be read of it.
	a.summaries = summaries
	return summaries
}

// readSummary uses the functions that `ctr images ls` does, so that both stores list an image alike.
func readSummary(ctx context.Context, c *connection, target *types.Descriptor, node ocispec.Platform) summary {
	image := images.Image{Target: ocispec.Descriptor{
		MediaType: target.GetMediaType(),
		Digest:    digest.Digest(target.GetDigest()),
		Size:      target.GetSize(),
	}}
	provider := documentProvider{connection: c, read: map[digest.Digest][]byte{}}
	size, sizeErr := image.Size(ctx, provider, platforms.Only(node))
	listed, platformsErr := images.Platforms(ctx, provider, image.Target)
	names := map[string]bool{}
	for _, platform := range listed {
		names[platforms.Format(platform)] = true
	}
	return summary{
		size:      size,
		platforms: cmp.Or(strings.Join(slices.Sorted(maps.Keys(names)), ","), "-"),
		isWhole:   sizeErr == nil && platformsErr == nil,
	}
}

// largestDocument bounds a manifest or config that is read from a node.
const largestDocument = 4 << 20

// documentProvider reads manifests and configs from a node, each in one call and only once.
type documentProvider struct {
	*connection
	read map[digest.Digest][]byte
}

// ReaderAt implements content.Provider.
func (p documentProvider) ReaderAt(ctx context.Context, blob ocispec.Descriptor) (content.ReaderAt, error) {
	if p.read[blob.Digest] == nil {
		data, err := p.readDocument(ctx, blob.Digest)
		if err != nil {
			return nil, err
		}
		p.read[blob.Digest] = data
	}
	return documentReader{bytes.NewReader(p.read[blob.Digest])}, nil
}

func (c *connection) readDocument(ctx context.Context, blob digest.Digest) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pieces, err := c.content.Read(ctx, &contentapi.ReadContentRequest{Digest: blob.String()})
	if err != nil {
		return nil, err
	}
	var data []byte
	for len(data) <= largestDocument {
		piece, err := pieces.Recv()
		if errors.Is(err, io.EOF) {
			return data, nil
		}
		if err != nil {
			return nil, err
		}
		data = append(data, piece.GetData()...)
	}
	return nil, fmt.Errorf("%s is too large for a manifest or config", blob)
}

type documentReader struct{ *bytes.Reader }

func (documentReader) Close() error { return nil }
