package detect

import (
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Type is a kind of cluster.
type Type string

// The types of cluster.
const (
	Kind    Type = "kind"
	Unknown Type = "unknown"
)

// Runtime is what runs a node's pods. Others than those below keep the name that the node reports.
type Runtime string

// The runtimes that devload can load.
const (
	Containerd Runtime = "containerd"
)

// Cluster is what the evidence says of a cluster. It is plain data.
type Cluster struct {
	Type       Type
	Name       string
	Evidence   []string
	Nodes      []Node
	NodeEngine string // As given in Options.

	// These are empty for a cluster that was found through the engine alone.
	Kubeconfig string // As given in Options.
	Context    string
	Server     string
}

// Node is one machine of a cluster.
type Node struct {
	Name           string
	Platform       ocispec.Platform
	Runtime        Runtime
	RuntimeVersion string // Empty if unknown.
	// Routes are the ways that may lead to the node, best first. None is proved yet.
	Routes []Route
}

// Via is a kind of route.
type Via string

// The kinds of route.
const (
	ViaExec Via = "exec" // A command in the node's container.
	ViaKind Via = "kind" // kind's own load of a whole archive.
)

// Route is one way to a node.
type Route struct {
	Via      Via
	Provider string // The program that manages the node's container or VM.
	Target   string // That container or VM, or an SSH destination.
}

// String describes the route for people.
func (r Route) String() string {
	text := string(r.Via)
	if r.Provider != "" {
		text += " (" + r.Provider + ")"
	}
	if r.Target != "" {
		text += " " + r.Target
	}
	return text
}

// Platforms lists the platforms of the nodes, each once.
func (c *Cluster) Platforms() []ocispec.Platform {
	var list []ocispec.Platform
	for _, node := range c.Nodes {
		same := func(p ocispec.Platform) bool {
			return p.OS == node.Platform.OS && p.Architecture == node.Platform.Architecture
		}
		if !slices.ContainsFunc(list, same) {
			list = append(list, node.Platform)
		}
	}
	return list
}
