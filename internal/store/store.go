// Package store is the contract between the steps of a load and a node's runtime.
// Each runtime has a package that implements it.
package store

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"
)

// Store is one connection to the images of one node. Its calls must not overlap.
// What only some runtimes can do is in the interfaces of optional.go.
type Store interface {
	Capabilities() Capabilities

	// Probe returns what the node holds now, at least as far as that bears on the wanted images. It writes nothing.
	Probe(ctx context.Context, wanted []Wanted) (State, error)
	// Begin starts the writes of one load. before is the probe from which they were planned.
	Begin(before State) Transaction
	// Pin shields names from the kubelet's garbage collector. A pin stays with its name when the name moves.
	Pin(ctx context.Context, names []string) error

	// Names lists the names that the runtime has stored, which CRI may not know yet.
	Names(ctx context.Context) ([]string, error)
	// List describes every name. It costs more than Names.
	List(ctx context.Context) ([]Record, error)
	// Remove deletes names, and no other name of the same image.
	Remove(ctx context.Context, names []string) error
	PruneMarker

	// Close frees what the store opened. A shell that it was given stays open.
	Close()
}

// Capabilities are the ways in which stores differ without having other methods.
type Capabilities struct {
	// LateCRI means that CRI learns of a new or removed name a moment after the runtime.
	LateCRI bool
	// Deltas means that a Batch may have deltas, and that a State has Parents.
	Deltas bool
	// Copies means that a Batch may have copies, and that a Transaction is a Lender.
	Copies bool
	// RunsPrograms means that each step starts a program on the node, so that many small steps are slow.
	RunsPrograms bool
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
