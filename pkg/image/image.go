// Package image opens images lazily, whatever their source.
// The ID, platforms and list of layers of an open image are known without reading any layer.
package image

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
)

// Image is one name and the image that it refers to.
type Image struct {
	Name  Name
	Typed string // The name as it was given.
	// Variants are the platforms that the source holds; there is at least one.
	Variants []*Variant
}

// Variant is an image for one platform.
type Variant struct {
	ID       digest.Digest // The config's digest, which CRI reports. A bare wasm binary has its own digest.
	Platform ocispec.Platform
	DiffIDs  []digest.Digest // The digests of the unpacked layers, bottom first.
	// Blobs are the layers of an artifact that a node keeps packed. Such an artifact has no DiffIDs.
	Blobs []digest.Digest
	Wasm  *Wasm // Nil for a container. Otherwise, send what its Package returns.
	// EngineID is the image's ID in the engine. It is empty for any other source.
	EngineID digest.Digest
	// Holder is the ID of an image in Docker that has this variant's layers, or its lowest ones. It may be empty.
	Holder digest.Digest
	// UnpackedSize is set by a source that does not know a layer's size until the layer is fetched.
	UnpackedSize int64

	fetch func(ctx context.Context, wanted []int) (*Content, error)
}

// Content is a variant made ready to send.
type Content struct {
	MediaType string // The media type of Manifest.
	Manifest  []byte
	Config    []byte
	Layers    []ocispec.Descriptor

	blobs blobStore
}

// ID returns the config's digest. For several platforms, it returns a hash of their sorted config digests.
func (i *Image) ID() digest.Digest {
	if len(i.Variants) == 1 {
		return i.Variants[0].ID
	}
	var ids []string
	for _, variant := range i.Variants {
		ids = append(ids, variant.ID.String())
	}
	slices.Sort(ids)
	return digest.FromString(strings.Join(ids, "\n"))
}

// Ref returns the content reference: a name that never refers to any other image.
func (i *Image) Ref() Name { return i.Name.contentReference(i.ID()) }

// For returns the variant for the first of the platforms that the image has.
func (i *Image) For(wanted ...ocispec.Platform) (*Variant, error) {
	for _, platform := range wanted {
		if variant := i.closestTo(platform); variant != nil {
			return variant, nil
		}
	}
	var has []ocispec.Platform
	for _, variant := range i.Variants {
		has = append(has, variant.Platform)
	}
	if len(has) == 1 && has[0].Architecture == "" {
		return nil, problem.PlatformMismatch.Errorf("%s names no platform in its config; "+
			"build it for one, or set it, as `crane mutate --set-platform %s` does",
			i.Name.Short(), platforms.Format(wanted[0]))
	}
	return nil, problem.PlatformMismatch.Errorf("%s is for %s, not for %s; "+
		"run `devload build --platform %s`, or if the node emulates, `devload load --platform %s`",
		i.Name.Short(), formatPlatforms(has), formatPlatforms(wanted),
		platforms.Format(wanted[0]), platforms.Format(has[0]))
}

// closestTo matches only the system and the architecture, since a Node does not report its CPU's variant.
func (i *Image) closestTo(wanted ocispec.Platform) *Variant {
	wanted = platforms.Normalize(wanted)
	preference := platforms.Only(wanted)
	var best *Variant
	for _, variant := range i.Variants {
		has := platforms.Normalize(variant.Platform)
		if has.OS != wanted.OS || has.Architecture != wanted.Architecture {
			continue
		}
		if best == nil || preference.Less(has, best.Platform) {
			best = variant
		}
	}
	return best
}

func formatPlatforms(list []ocispec.Platform) string {
	var texts []string
	for _, platform := range list {
		texts = append(texts, platforms.Format(platform))
	}
	return strings.Join(texts, ", ")
}

// Fetch makes the layers at these positions readable. The other layers'
// descriptors may be placeholders, which are good only for a node that has them unpacked.
func (v *Variant) Fetch(ctx context.Context, wanted []int) (*Content, error) {
	if v.fetch == nil {
		return nil, errors.New("a wasm binary has to be packaged first")
	}
	return v.fetch(ctx, wanted)
}

// FetchAll is Fetch for every layer.
func (v *Variant) FetchAll(ctx context.Context) (*Content, error) {
	all := make([]int, len(v.DiffIDs)+len(v.Blobs))
	for position := range all {
		all[position] = position
	}
	return v.Fetch(ctx, all)
}

// Copy writes a fetched layer.
func (c *Content) Copy(ctx context.Context, to io.Writer, position int) error {
	layer, err := c.Open(ctx, position)
	if err != nil {
		return err
	}
	defer layer.Close()
	_, err = io.Copy(to, layer)
	return err
}

// Open streams a fetched layer. If its bytes do not match its digest, the read fails before their end.
func (c *Content) Open(ctx context.Context, position int) (io.ReadCloser, error) {
	return openVerified(ctx, c.blobs, c.Layers[position])
}

// OpenOther is Open for a blob of another image, which the same source may hold.
func (c *Content) OpenOther(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	return openVerified(ctx, c.blobs, blob)
}

// Listing returns the content with a manifest that lists other forms of its layers, such as uncompressed ones.
// If the layers are unchanged, the manifest keeps its bytes and digest.
func (c *Content) Listing(layers []ocispec.Descriptor) (*Content, error) {
	isSameBlob := func(a, b ocispec.Descriptor) bool { return a.Digest == b.Digest && a.Size == b.Size }
	if slices.EqualFunc(layers, c.Layers, isSameBlob) {
		return c, nil
	}
	layers = slices.Clone(layers)
	for i := range layers {
		layers[i].MediaType = ociarchive.OCILayerType(layers[i].MediaType)
	}
	return newContent(c.Config, layers, c.blobs)
}
