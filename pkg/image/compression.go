package image

import (
	"bytes"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/ociarchive"
)

type compression string

const (
	uncompressed compression = ""
	gzipped      compression = "gzip"
	zstandard    compression = "zstd"
)

const (
	magicLength = 4
	// maxZstdWindow is what the zstd program accepts without --long.
	maxZstdWindow = 128 << 20
)

func compressionOf(start []byte) compression {
	switch {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return gzipped
	case bytes.HasPrefix(start, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		return zstandard
	case isSkippableFrame(start):
		return zstandard
	}
	return uncompressed
}

// isSkippableFrame recognises zstd's frames for metadata, whose first byte is any from 0x50 to 0x5f.
func isSkippableFrame(start []byte) bool {
	return len(start) >= magicLength && start[0]&0xf0 == 0x50 && bytes.HasPrefix(start[1:], []byte{0x2a, 0x4d, 0x18})
}

func sniff(stream io.Reader) compression {
	start := make([]byte, magicLength)
	n, _ := io.ReadFull(stream, start) // A failure shows again when the rest is read.
	return compressionOf(start[:n])
}

func labelledCompression(mediaType string) compression {
	_, suffix, _ := strings.Cut(ociarchive.OCILayerType(mediaType), "+")
	return compression(suffix)
}

func (c compression) layerType() string {
	if c == uncompressed {
		return ocispec.MediaTypeImageLayer
	}
	return ocispec.MediaTypeImageLayer + "+" + string(c)
}

func (c compression) decompress(stream io.Reader) (io.ReadCloser, error) {
	switch c {
	case gzipped:
		return gzip.NewReader(stream)
	case zstandard:
		decoder, err := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(stream), nil
	}
}
