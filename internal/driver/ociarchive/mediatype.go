package ociarchive

import (
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// OCILayerType is OCI's name for a type of layer, which may be given by Docker's.
func OCILayerType(mediaType string) string {
	for _, compression := range []string{"gzip", "zstd"} {
		if strings.HasSuffix(mediaType, compression) {
			return ocispec.MediaTypeImageLayer + "+" + compression
		}
	}
	return ocispec.MediaTypeImageLayer
}
