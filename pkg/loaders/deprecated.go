package loaders

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/load/access"
	"github.com/devload/devload/internal/load/transfer"
	"github.com/devload/devload/pkg/detect"
)

// What is in this file was exported for devload's own commands, which no longer use it. It keeps working.

// Access is the route that was proved to lead to a node, or why none does.
//
// Deprecated: Use `devload detect -o json`.
type Access struct {
	Node  string
	Route detect.Route
	Err   error
}

// Check waits until each node is reached and has proved who it is. It creates no
// pod: a node that only a pod can reach gets that route unproved.
//
// Deprecated: Use `devload detect -o json`.
func (l *Loader) Check(ctx context.Context) []Access {
	accesses := []Access{}
	for _, each := range l.loader.Cluster.Check(ctx) {
		accesses = append(accesses, Access(each))
	}
	return accesses
}

// Stored is one name on a node.
//
// Deprecated: Use `devload images -o json`.
type Stored struct {
	Name      string
	ID        digest.Digest // Empty if the name stands for several platforms.
	Platforms string
	Size      int64     // Of its layers as they were packed.
	Loaded    time.Time // Known for content references.
	Ours      bool      // devload wrote it, and nobody has moved it since.
	Pinned    bool
}

// Inventory is the names on one node, or why they cannot be listed.
//
// Deprecated: Use `devload images -o json`.
type Inventory struct {
	Node   string
	Images []Stored
	Err    error
}

func inventoryOf(listed access.Inventory) Inventory {
	inventory := Inventory{Node: listed.Node, Err: listed.Err}
	for _, record := range listed.Images {
		inventory.Images = append(inventory.Images, Stored(record))
	}
	return inventory
}

// Inventories lists what each node holds.
//
// Deprecated: Use `devload images -o json`.
func (l *Loader) Inventories(ctx context.Context) []Inventory {
	listed := l.loader.Cluster.Inventories(ctx)
	l.listed.Store(&listed)
	inventories := []Inventory{}
	for _, each := range listed {
		inventories = append(inventories, inventoryOf(each))
	}
	return inventories
}

// Remove deletes names, by node. An image goes with its last name. If a load has
// touched an image since Inventories listed it, all its names are spared.
//
// Deprecated: Use `devload prune`.
func (l *Loader) Remove(ctx context.Context, names map[string][]string) error {
	var listed []access.Inventory
	if last := l.listed.Load(); last != nil {
		listed = *last
	}
	return transfer.Remove(ctx, l.loader.Cluster, listed, names, nil)
}

// Examination is what can be learnt of a node without changing it.
//
// Deprecated: Use `devload doctor -o json`.
type Examination struct {
	Inventory
	// The rest is known only for containerd.
	SandboxImage string
	DiskUsed     int                 // In percent; zero if unknown.
	Elsewhere    map[string][]string // The names in containerd's other namespaces.
	Trust        map[string]Trust    // By registry.
	// Shell is the command that starts sh on the node from here, and Ctr what starts ctr in that shell.
	Shell, Ctr string
}

// Trust says why a node would not speak plain HTTP to a registry.
//
// Deprecated: Use `devload doctor -o json`.
type Trust struct {
	Cause string
	// Setting is a change to containerd's configuration that has to come first, if any.
	Setting     string
	File, Entry string // The hosts.toml that it needs.
}

// ErrOnlyPod means that a node could be examined only through a pod, which would be a change.
//
// Deprecated: Use `devload doctor -o json`.
var ErrOnlyPod = access.ErrOnlyPod

// Examine looks at each node but those of krustlet.
//
// Deprecated: Use `devload doctor -o json`.
func (l *Loader) Examine(ctx context.Context, registries []string) map[string]Examination {
	byNode := map[string]Examination{}
	for name, found := range l.loader.Cluster.Examine(ctx, registries) {
		trust := map[string]Trust{}
		for host, each := range found.Trust {
			trust[host] = Trust(each)
		}
		byNode[name] = Examination{
			Inventory:    inventoryOf(found.Inventory),
			SandboxImage: found.SandboxImage,
			DiskUsed:     found.DiskUsed,
			Elsewhere:    found.OtherNamespaces,
			Trust:        trust,
			Shell:        found.Shell,
			Ctr:          found.Ctr,
		}
	}
	return byNode
}
