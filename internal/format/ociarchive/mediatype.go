package ociarchive

import (
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// OCILayerType returns OCI's media type for a layer whose media type is Docker's or OCI's.
func OCILayerType(mediaType string) string {
	for _, compression := range []string{"gzip", "zstd"} {
		if strings.HasSuffix(mediaType, compression) {
			return ocispec.MediaTypeImageLayer + "+" + compression
		}
	}
	return ocispec.MediaTypeImageLayer
}
