package ociarchive

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Compression is how a layer or an archive is compressed.
type Compression string

// The compressions that containerd can undo.
const (
	Uncompressed Compression = ""
	Gzip         Compression = "gzip"
	Zstd         Compression = "zstd"
)

const (
	magicLength = 4
	// maxZstdWindow is what the zstd program accepts without --long.
	maxZstdWindow = 128 << 20
)

// CompressionOf recognises a compression by a stream's first bytes.
func CompressionOf(start []byte) Compression {
	switch {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return Gzip
	case bytes.HasPrefix(start, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		return Zstd
	case isSkippableFrame(start):
		return Zstd
	}
	return Uncompressed
}

// isSkippableFrame recognises zstd's frames for metadata, whose first byte is any from 0x50 to 0x5f.
func isSkippableFrame(start []byte) bool {
	return len(start) >= magicLength && start[0]&0xf0 == 0x50 && bytes.HasPrefix(start[1:], []byte{0x2a, 0x4d, 0x18})
}

// Sniff is CompressionOf for a file.
func Sniff(file io.ReaderAt) Compression {
	start := make([]byte, magicLength)
	n, _ := file.ReadAt(start, 0) // A failure shows again when the rest is read.
	return CompressionOf(start[:n])
}

// LabelledCompression returns the compression that a layer's media type names.
func LabelledCompression(mediaType string) Compression {
	_, suffix, _ := strings.Cut(OCILayerType(mediaType), "+")
	return Compression(suffix)
}

// LayerType is OCI's media type for a layer in this compression.
func (c Compression) LayerType() string {
	if c == Uncompressed {
		return ocispec.MediaTypeImageLayer
	}
	return ocispec.MediaTypeImageLayer + "+" + string(c)
}

// Decompress undoes the compression that a stream's first bytes show, if any.
func Decompress(stream io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(stream, 256<<10)
	start, err := buffered.Peek(magicLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return CompressionOf(start).Decompress(buffered)
}

// Decompress undoes this compression.
func (c Compression) Decompress(stream io.Reader) (io.ReadCloser, error) {
	switch c {
	case Gzip:
		return gzip.NewReader(stream)
	case Zstd:
		decoder, err := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(stream), nil
	}
}
