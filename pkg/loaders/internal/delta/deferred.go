package delta

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/layertar"
)

// To list a layer takes about as long as to copy it, and most layers never change. So the index may only note which
// blob has the layer, and list it when a delta first needs that. If the source has dropped the blob by then,
// the new layer goes whole.

func deferralName(diffID digest.Digest) string {
	return digest.FromString(diffID.String()).Encoded() + ".blob"
}

// Defer notes the blob from which a layer can be listed later.
func (x *Index) Defer(diffID digest.Digest, blob ocispec.Descriptor) error {
	data, err := json.Marshal(ocispec.Descriptor{MediaType: blob.MediaType, Digest: blob.Digest, Size: blob.Size})
	if err != nil {
		return err
	}
	return x.write(deferralName(diffID), data)
}

// MayList reports whether the index has a layer's list, or knows the blob to make it from.
func (x *Index) MayList(diffID digest.Digest) bool {
	return x.HasList(diffID) || find(deferralName(diffID)) != ""
}

// earlierList returns the list of one of the base's layers.
func (c *comparison) earlierList(ctx context.Context, diffID digest.Digest) (*layertar.Layer, error) {
	layer, err := c.listed(diffID)
	note := find(deferralName(diffID))
	if err != nil && note != "" {
		layer, err = c.listDeferred(ctx, diffID, note)
	}
	if err != nil {
		return nil, fmt.Errorf("its earlier version is not known: %w", err)
	}
	return layer, nil
}

func (c *comparison) listDeferred(ctx context.Context, diffID digest.Digest, note string) (*layertar.Layer, error) {
	if err := c.index.refusal(diffID); err != nil {
		return nil, err
	}
	var blob ocispec.Descriptor
	data, _ := os.ReadFile(note) // A note that cannot be read fails below.
	if json.Unmarshal(data, &blob) != nil || blob.Digest.Validate() != nil {
		return nil, errNotListed
	}
	packed, err := c.content.OpenOther(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	read := layertar.Blob{Reader: io.TeeReader(packed, c.progress), Size: blob.Size, DiffID: diffID}
	layer, err := layertar.List(read)
	if err != nil {
		c.index.keepRefusal(diffID, err)
		return nil, err
	}
	c.lists[diffID] = layer
	c.keep(layer)
	return layer, nil
}
