package store

import (
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/ociarchive"
)

// Delta is a small layer that turns an earlier build's snapshot into one of a wanted image.
// The node cannot check that it does, so whoever makes a delta must be sure of it.
type Delta struct {
	Base  []digest.Digest // The diff IDs of the earlier build's layers up to that snapshot, bottom first.
	Chain digest.Digest   // The chain ID of the result.
	Below digest.Digest   // The chain ID that lies below Chain in the wanted image. It is empty for a bottom layer.

	Blob   ociarchive.Layer // It is gzipped.
	DiffID digest.Digest    // The digest of Blob when it is uncompressed.
}

// BaseChain is the chain ID of the snapshot that the delta is applied to.
func (p Delta) BaseChain() digest.Digest { return identity.ChainID(p.Base) }

// Descriptor describes the delta as a layer.
func (p Delta) Descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayerGzip, Digest: p.Blob.Digest, Size: p.Blob.Size}
}

// DeltaCarrierPrefix starts the name of a short-lived image that brings a delta to a store which takes only images.
const DeltaCarrierPrefix = "devload.invalid/patch:"

// IsDeltaCarrier reports whether a name belongs to such an image.
func IsDeltaCarrier(name string) bool { return strings.HasPrefix(name, DeltaCarrierPrefix) }
