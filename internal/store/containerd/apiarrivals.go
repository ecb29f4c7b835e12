package containerd

import (
	"context"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
)

// arrivals signals when each blob of a commit is on the node. Two images may bring the same blob.
type arrivals map[digest.Digest]*arrival

type arrival struct {
	left   atomic.Int32
	stored chan struct{}
}

func expect(blobs []labelledBlob) arrivals {
	expected := arrivals{}
	for _, blob := range blobs {
		if expected[blob.Digest] == nil {
			expected[blob.Digest] = &arrival{stored: make(chan struct{})}
		}
		expected[blob.Digest].left.Add(1)
	}
	return expected
}

func (a arrivals) noteStored(blob digest.Digest) {
	left := a[blob].left.Add(-1)
	if left == 0 {
		close(a[blob].stored)
	}
}

// await does not wait for a blob that is not part of the commit.
func (a arrivals) await(ctx context.Context, blobs ...digest.Digest) error {
	for _, blob := range blobs {
		if a[blob] == nil {
			continue
		}
		select {
		case <-a[blob].stored:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
