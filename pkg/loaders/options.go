package loaders

import (
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/loaders/access"
)

// Options are the settings of a load. The zero value loads every node by its best route.
type Options struct {
	access.Options // Which nodes to reach, and how.

	// Platforms replace each node's own. An image is loaded for the first of them that it has.
	Platforms []ocispec.Platform
	Pin       bool // Shields the names from the kubelet's collector. A pin stays with its name.
	DryRun    bool // Probe and plan, but write nothing.
	// NoDelta gives each node every blob that it lacks, so that it can export the image. By default a node gets
	// only the layers that it has not unpacked, or only their changed files.
	NoDelta bool
	// NoCopy sends the layers that would be copied from the engine or another node, and starts no helper container.
	NoCopy   bool
	Registry Registry
	// RolloutFollows says that the caller sets its workloads' pull policies, so the tag latest needs no warning.
	RolloutFollows bool
}

// Registry has the settings of the registry route.
type Registry struct {
	// Push and Pull are HOST[:PORT][/PREFIX], for this machine and for pods. With no
	// Push, the cluster's registry is found. With no Pull, it is the cluster's name for Push.
	Push, Pull string
	CA         []byte // As PEM.
	PlainHTTP  bool   // Allows plain HTTP to a registry that is not on loopback.
	// Fallback lets a load use the registry when a node is out of reach, though that changes the image's name.
	Fallback bool
}

func (r Registry) clientOptions() registry.Options {
	return registry.Options{CA: r.CA, PlainHTTP: r.PlainHTTP}
}
