package detect

import (
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Type is a kind of cluster.
type Type string

// The types of cluster.
const (
	Kind           Type = "kind"
	K3d            Type = "k3d"
	MicroK8s       Type = "microk8s"
	Kubeadm        Type = "kubeadm"
	K3s            Type = "k3s"
	K0s            Type = "k0s"
	Minikube       Type = "minikube"
	DockerDesktop  Type = "docker-desktop"
	RancherDesktop Type = "rancher-desktop"
	Colima         Type = "colima"
	OrbStack       Type = "orbstack"
	Krustlet       Type = "krustlet" // Only when no other node exists.
	Unknown        Type = "unknown"
)

// Runtime is what runs a node's pods. A runtime that is not listed below keeps the name that the node reports.
type Runtime string

// The runtimes that devload can load.
const (
	Containerd      Runtime = "containerd"
	CRIO            Runtime = "cri-o"
	Docker          Runtime = "docker"
	KrustletRuntime Runtime = "krustlet"
)

// Cluster describes a detected cluster.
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
	Hostname       string   // What its kubelet says the machine is called.
	Addresses      []string // Its IP addresses.
	Platform       ocispec.Platform
	Runtime        Runtime
	RuntimeVersion string   // Empty if unknown.
	KubeletVersion string   // Empty if unknown.
	Sockets        []string // Where its runtime may listen, likeliest first.
	Handlers       []string // The names of its runtime's handlers, which only newer runtimes report.
	NotReady       bool     // A load still tries such a node.
	Labels         map[string]string
	// Routes are the ways that may lead to the node, best first. None has been tried yet.
	Routes []Route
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
