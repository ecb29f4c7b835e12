package store

import "github.com/devload/devload/internal/format/ociarchive"

// Batch is what one commit brings to a node.
//
// A layer that is in neither the batch nor the node's snapshots fails the commit with ErrLayerMissing.
type Batch struct {
	Images []Image // They are unpacked in this order.
	// Layers must be read in this order, and each only once, since nodes share the reading.
	Layers []ociarchive.Layer
	// Deltas stand in for layers. They need Capabilities.Deltas, and one that fails gives ErrDeltaFailed.
	Deltas []Delta
	// Copies stand in for layers too. They need Capabilities.Copies, and one that fails gives ErrCopyFailed.
	// Each rests on a snapshot that the node has, or that a delta or an earlier copy makes.
	Copies []Copy
	// Unnamed leaves out the content references, so that only the lease keeps the images. It needs a LeaseKeeper.
	Unnamed bool
}

// Image is a wanted image with its manifest and config.
type Image struct {
	Wanted
	MediaType string // The manifest's.
	Manifest  []byte
	Config    []byte
}

// Under describes the image for an archive, under one of its names.
func (i Image) Under(name string) ociarchive.Image {
	return ociarchive.Image{Name: name, MediaType: i.MediaType, Manifest: i.Manifest, Config: i.Config}
}

// Archive is the batch as an archive that names its images by their content references alone.
func (b Batch) Archive() ociarchive.Archive {
	archive := ociarchive.Archive{Layers: b.Layers}
	for _, image := range b.Images {
		archive.Images = append(archive.Images, image.Under(image.Ref))
	}
	return archive
}

// Wanted lists the batch's images without their content.
func (b Batch) Wanted() []Wanted {
	var wanted []Wanted
	for _, image := range b.Images {
		wanted = append(wanted, image.Wanted)
	}
	return wanted
}
