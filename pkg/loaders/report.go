package loaders

import (
	"cmp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Status is how an image fared on a node. Its values appear in JSON output and never change.
type Status string

// After Loaded and Present, a pod can start from the image on that node.
const (
	Loaded  Status = "loaded"
	Present Status = "present"
	Skipped Status = "skipped"
	Failed  Status = "failed"
)

// dryRunReason is the Reason of a node that a load would have written to.
const dryRunReason = "dry run"

// Report says how a load went. Its JSON is what `devload load -o json` prints.
type Report struct {
	Cluster ClusterReport `json:"cluster"`
	Images  []ImageReport `json:"images"`
}

// ClusterReport names the cluster.
type ClusterReport struct {
	Type    detect.Type `json:"type"`
	Name    string      `json:"name"`
	Context string      `json:"context"`
}

// ImageReport is one image on all nodes.
type ImageReport struct {
	Name image.Name    `json:"name"`
	ID   digest.Digest `json:"id"`
	Ref  image.Name    `json:"ref"`
	// Cached is true if a third party's image came from this machine, and its registry did not confirm it.
	Cached bool `json:"cached,omitempty"`
	// Source is the name that the image had, if the registry route gave it another.
	Source image.Name `json:"source,omitempty"`
	// BytesPushed went to the registry, once for all nodes. Each node's BytesSent repeats it.
	BytesPushed int64        `json:"bytesPushed,omitempty"`
	Nodes       []NodeReport `json:"nodes,omitempty"`
	// Digests are all the digests by which a pod's status may name the image, on any of the nodes.
	Digests []digest.Digest `json:"-"`
}

// OwnName is the image's name, whatever route it took.
func (i ImageReport) OwnName() image.Name { return cmp.Or(i.Source, i.Name) }

// Usable reports whether a pod can start from the content reference on every node that did not skip the image.
func (i ImageReport) Usable() bool {
	hasRef := func(node NodeReport) bool { return node.RefUsable }
	lacksRef := func(node NodeReport) bool { return node.Status == Failed && !node.RefUsable }
	return slices.ContainsFunc(i.Nodes, hasRef) && !slices.ContainsFunc(i.Nodes, lacksRef)
}

// NodeReport is one image on one node.
type NodeReport struct {
	Name   string        `json:"name"`
	Status Status        `json:"status"`
	ID     digest.Digest `json:"id,omitempty"` // For the node's platform. If it is a derived ID, Reason says why.
	// RefUsable is true if a pod can start from the content reference, even if the name could not be kept.
	RefUsable bool `json:"refUsable"`
	// BytesSent counts layers and deltas, as they travelled. A layer that images share counts for the first image.
	BytesSent     int64 `json:"bytesSent"`
	LayersSent    int   `json:"layersSent"`
	LayersPresent int   `json:"layersPresent"`
	BytesToSend   int64 `json:"bytesToSend,omitempty"` // Only in a dry run.
	// LayersPatched were made on the node from a delta, and are not among LayersSent.
	LayersPatched int `json:"layersPatched"`
	FilesPatched  int `json:"filesPatched,omitempty"` // The files that the deltas added or changed.
	// LayersCopied came unpacked from the engine or from another node, and are not among LayersSent.
	LayersCopied int `json:"layersCopied"`
	// Pod is the lines of YAML that a pod needs to run a wasm image on this node.
	Pod    string `json:"pod,omitempty"`
	Reason string `json:"reason,omitempty"`
	Error  string `json:"error,omitempty"`
}
