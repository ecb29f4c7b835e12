package loaders

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Status is how an image fared on a node.
type Status string

// After Loaded and Present, a pod can start from the image on that node.
const (
	Loaded  Status = "loaded"
	Present Status = "present"
	Skipped Status = "skipped"
	Failed  Status = "failed"
)

// Report tells how a load went. Its JSON is what `devload load -o json` prints.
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
	// Source is the name that the image had, if the registry route gave it another.
	Source image.Name `json:"source,omitempty"`
	// BytesPushed went to the registry, once for all nodes. Each node's BytesSent repeats it.
	BytesPushed int64        `json:"bytesPushed,omitempty"`
	Nodes       []NodeReport `json:"nodes,omitempty"`
}

// Usable reports whether a pod can start from the content reference on every node that did not skip the image.
func (i ImageReport) Usable() bool {
	return slices.ContainsFunc(i.Nodes, func(n NodeReport) bool { return n.RefUsable }) &&
		!slices.ContainsFunc(i.Nodes, func(n NodeReport) bool { return n.Status == Failed && !n.RefUsable })
}

// NodeReport is one image on one node.
type NodeReport struct {
	Name   string        `json:"name"`
	Status Status        `json:"status"`
	ID     digest.Digest `json:"id,omitempty"` // That of the node's platform.
	// RefUsable tells that a pod can start from the content reference, even if the name could not be kept.
	RefUsable bool `json:"refUsable"`
	// BytesSent counts layers, as they travelled. One that images share counts for the first.
	BytesSent     int64 `json:"bytesSent"`
	LayersSent    int   `json:"layersSent"`
	LayersPresent int   `json:"layersPresent"`
	BytesToSend   int64 `json:"bytesToSend,omitempty"` // Only in a dry run.
	// Pod is the lines of YAML that a pod needs to run a wasm image on this node.
	Pod    string `json:"pod,omitempty"`
	Reason string `json:"reason,omitempty"`
	Error  string `json:"error,omitempty"`

	err error
}

func (n *NodeReport) fail(err error) { n.Status, n.Error, n.err = Failed, err.Error(), err }

// failure names each cause once, with all the nodes that it struck.
func (r *Report) failure() error {
	type cause struct {
		err           error
		nodes, images []string
	}
	var causes []*cause
	for _, each := range r.Images {
		for _, node := range each.Nodes {
			if node.err == nil {
				continue
			}
			at := slices.IndexFunc(causes, func(c *cause) bool { return c.err.Error() == node.Error })
			if at < 0 {
				at, causes = len(causes), append(causes, &cause{err: node.err})
			}
			causes[at].nodes = appendNew(causes[at].nodes, node.Name)
			causes[at].images = appendNew(causes[at].images, each.Name.Short())
		}
	}
	var failures []error
	for _, c := range causes {
		failures = append(failures, fmt.Errorf("load %s on %s: %w", strings.Join(c.images, ", "), strings.Join(c.nodes, ", "), c.err))
	}
	return problem.NodeFailed.Default(errors.Join(failures...))
}

const dryRunReason = "dry run"

// reachedNone is the failure of an image that every node skipped.
func (r *Report) reachedNone() error {
	var failures []error
	for _, each := range r.Images {
		var reasons []string
		for _, node := range each.Nodes {
			if node.Status == Skipped && node.Reason != dryRunReason {
				reasons = append(reasons, node.Name+": "+node.Reason)
			}
		}
		if len(reasons) == len(each.Nodes) {
			failures = append(failures, problem.NoNode.Errorf("%s reached no node:\n%s", each.Name.Short(), strings.Join(reasons, "\n")))
		}
	}
	return errors.Join(failures...)
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
