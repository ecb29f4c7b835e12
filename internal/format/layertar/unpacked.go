package layertar

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/readahead"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/ociarchive"
)

const largestBuffer = 256 << 10

// Each stage of a read may be this many buffers ahead of the next. The nodes wait for a comparison, so that gets more.
// A list is made beside the transfer of whole layers, whose own queues take most of devload's memory.
const (
	aheadInComparison = 8
	aheadInList       = 2
)

// Read hands a layer's plain archive to use, and then checks it against its diff ID.
func Read(blob Blob, use func(plain io.Reader) error) error {
	return readPlain(blob, aheadInComparison, use)
}

// readLayer visits the layer's entries, and then proves that everything visited belongs to its diff ID.
func readLayer(blob Blob, buffersAhead int, visit Visit) error {
	return readPlain(blob, buffersAhead, func(plain io.Reader) error { return WalkPlain(plain, visit) })
}

// readPlain fetches, inflates, hashes and uses side by side, since together they are most of the time of a delta load.
func readPlain(blob Blob, buffersAhead int, use func(plain io.Reader) error) error {
	// An image may have a hundred tiny layers.
	bufferSize := int(min(cmp.Or(blob.Size, largestBuffer), largestBuffer))
	packed, err := readahead.NewReaderSize(blob, buffersAhead, bufferSize)
	if err != nil {
		return err
	}
	defer packed.Close()
	plain, err := ociarchive.Decompress(packed)
	if err != nil {
		return err
	}
	defer plain.Close()
	inflated, err := readahead.NewReaderSize(plain, buffersAhead, bufferSize)
	if err != nil {
		return err
	}
	defer inflated.Close()
	digester := digest.SHA256.Digester()
	hashed, err := readahead.NewReaderSize(io.TeeReader(inflated, digester.Hash()), buffersAhead, bufferSize)
	if err != nil {
		return err
	}
	defer hashed.Close()

	if err := use(hashed); err != nil {
		return err
	}
	// The padding after the archive's end is part of the diff ID.
	// If the walk has met the end already, as in a tar with no end marker, readahead reports that again.
	if _, err := io.Copy(io.Discard, hashed); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if digester.Digest() != blob.DiffID {
		return fmt.Errorf("it unpacks to %s, but the image's config says %s", digester.Digest(), blob.DiffID)
	}
	return nil
}
