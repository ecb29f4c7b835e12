// Package copier writes layers that are unpacked on a host into the snapshots of the nodes on that host.
//
// The user may have only the engine's socket, so the work is done in a helper container. That container has the nodes'
// volumes, and the engine's layers read-only. It runs the very program that has started it, since no node's cp can be
// trusted to keep every attribute. The two speak net/rpc over the container's standard input and output.
package copier

import "github.com/opencontainers/go-digest"

// These are paths in the helper.
const (
	// programPath is also how the program knows that it is the helper.
	programPath = "/.devload/helper"
	// imagePath is where the engine mounts the image. Its line in the mount table names the layers' folders.
	imagePath = "/.devload/image"
	// layersPath holds a folder for each of the engine's layers.
	layersPath = "/.devload/layers"
	// recordsPath holds the classic store's records of its images and layers.
	recordsPath = "/.devload/records"
	// nodesPath holds a folder for each node, with that node's volumes.
	nodesPath = "/.devload/nodes"
)

// serviceName starts the name of each call.
const serviceName = "Helper"

// net/rpc carries only the text of an error, so these start the errors whose kind the caller needs.
const (
	// unfitImage is a failure of Open that concerns only this image.
	unfitImage = "the image does not suit a copy"
	// outOfReach means that a node does not keep its snapshots where the helper looks. That will not change.
	outOfReach = "the helper does not see the node's snapshots"
)

// The types below are exported for net/rpc alone.

// OpenRequest is the first call. It fails if copies would not be exact.
type OpenRequest struct {
	Program string   // The caller's programStamp.
	Volumes []string // Where the nodes' volumes are.
	Relays  []string // Where the helper is to leave its program, for nodes that need a relay.

	// These describe the engine's image, if there is one.
	DiffIDs   []digest.Digest
	ClassicID digest.Digest // Set if the image is in the classic store.
}

// OpenReply describes the engine's image. Its lists have an entry for each layer, bottom first.
type OpenReply struct {
	Folders []string // Only from the containerd store.

	// Only from the classic store.
	Config []byte
	Sizes  []int64
}

// StageRequest copies a layer's folder into a scratch folder.
type StageRequest struct {
	From    string
	Scratch string
	Name    string // The copy's name in Scratch.
}

// PlaceRequest makes a staged copy the folder of a snapshot.
type PlaceRequest struct {
	Scratch, Name string
	Into          string
}

// UnpackRequest makes a layer of the classic store the folder of a snapshot.
type UnpackRequest struct {
	Position int
	Into     string
	Below    []string // The folders of the snapshots below, the nearest first.
}

// Nothing is the reply of a call that only succeeds or fails.
type Nothing struct{}
