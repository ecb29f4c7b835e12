// Package store is the contract between the steps of a load and a node's runtime.
// Each runtime has a package that implements it.
package store

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"
)

// Store is one connection to the images of one node. Its calls must not overlap.
type Store interface {
	Capabilities() Capabilities

	// Probe tells what the node holds now, at least as far as that bears on the wanted images. It writes nothing.
	Probe(ctx context.Context, wanted []Wanted) (State, error)
	// Blobs lists the layers that the node holds packed, and can unpack without their being sent.
	Blobs(ctx context.Context) (Digests, error)
	// Begin starts the writes of one load. before is the probe from which they were planned.
	Begin(before State) Transaction

	// TagSources names the wanted images of which this store is itself the source, so that nothing has to be read.
	// Only the user's own engine can be that; other stores do nothing.
	TagSources(ctx context.Context, wanted []Wanted) error
	// Renew makes now the time at which these content references were loaded. It needs Capabilities.LoadTimes.
	Renew(ctx context.Context, images []Wanted) error
	// Pin shields names from the kubelet's garbage collector. A pin stays with its name when that moves.
	Pin(ctx context.Context, names []string) error

	// Names lists the names that the runtime has stored, which CRI may not know yet.
	Names(ctx context.Context) ([]string, error)
	// List describes every name. It costs more than Names.
	List(ctx context.Context) ([]Record, error)
	// Remove deletes names, and no other name of the same image.
	Remove(ctx context.Context, names []string) error
	PruneMarker

	// Handlers lists what a RuntimeClass can choose on this node. It needs Capabilities.Handlers.
	Handlers(ctx context.Context) ([]Handler, error)

	// WriteInto applies a layer to the files of a running container. Nothing that the container does leads a write
	// out of it. It writes a file in place where that is safe.
	// A runtime that cannot do that gives errors.ErrUnsupported.
	WriteInto(ctx context.Context, container string, layer []byte) error

	// Close frees what the store opened. A shell that it was given stays open.
	Close()
}

// BlobKeeper is a Store that keeps a layer's blob apart from the unpacked layer, and runs pods without the blob.
type BlobKeeper interface {
	// BlobReader names a handler that unpacks images from their blobs for itself. It is empty if there is none.
	BlobReader(ctx context.Context) (string, error)
}

// Confirmer is a Store that is written through another program than the runtime which the kubelet asks.
type Confirmer interface {
	// Confirm fails if the runtime does not find a stored image under the names that pods would use.
	Confirm(ctx context.Context, image Wanted) error
}

// Capabilities is what a Store can do, beyond what all can.
type Capabilities struct {
	// LoadTimes means that it keeps the time at which each build was last loaded.
	LoadTimes bool
	// Handlers means that it can list its runtime handlers.
	Handlers bool
	// LateCRI means that CRI learns of a new or removed name a moment after the runtime.
	LateCRI bool
	// Patches means that a Batch may have patches, and that a State has Parents.
	Patches bool
}

// Transaction is the writes of one load to one Store.
type Transaction interface {
	// Commit stores the batch's layers, unpacks its images, and gives each image its content reference.
	Commit(ctx context.Context, batch Batch) error
	// Tag points each image's name at its content reference, in one step.
	Tag(ctx context.Context, images []Image) error
	// End releases what the transaction holds. After a Commit that failed, it also removes the content
	// references of broken images. If the node is out of reach, the next load repairs what is left.
	End(ctx context.Context)
}

// Record is one name on a node.
type Record struct {
	Name      string
	ID        digest.Digest // Empty if the name stands for several platforms.
	Manifest  digest.Digest // What the name points at, which may be an index. Only containerd gives it.
	Snapshot  digest.Digest // The chain ID of its top layer. Only containerd gives it.
	Platforms string
	Size      int64     // Of its layers as they were packed.
	Loaded    time.Time // Known for content references.
	Ours      bool      // devload wrote it, and nobody has moved it since.
	Pinned    bool
}

// NamesOf lists the records' names.
func NamesOf(records []Record) []string {
	var names []string
	for _, record := range records {
		names = append(names, record.Name)
	}
	return names
}

// Handler is one of the low-level runtimes that a RuntimeClass can choose.
type Handler struct {
	Name           string
	Type           string // The shim, such as io.containerd.runc.v2.
	Binary         string // The program that the shim runs, if it is not the default.
	PodAnnotations []string
	// WithoutWasm marks a crun that says it was built with no wasm engine.
	WithoutWasm bool
}
