package loaders

import "github.com/devload/devload/internal/load/report"

type (
	// Report tells how a load went: its Cluster, and its Images. Its JSON is what `devload load -o json` prints.
	Report = report.Report
	// ClusterReport has the cluster's Type, Name and Context.
	ClusterReport = report.ClusterReport
	// ImageReport is one image on all its Nodes. Pods can use its Name, or its Ref, which never means another image.
	ImageReport = report.ImageReport
	// NodeReport is one image on one node: its Status, what was sent, and the Reason or Error if it is not there.
	NodeReport = report.NodeReport
	// Status is how an image fared on a node.
	Status = report.Status
)

// After Loaded and Present, a pod can start from the image on that node.
const (
	Loaded  = report.Loaded
	Present = report.Present
	Skipped = report.Skipped
	Failed  = report.Failed
)

type (
	// Event is news of a load in progress. Its Node is empty for what concerns all nodes.
	Event = report.Event
	// EventKind says which fields of an Event are set. More kinds may be added.
	EventKind = report.EventKind
)

// The kinds of event.
const (
	Progress = report.Progress // Sent and Total are bytes of layers.
	Step     = report.Step     // The step that Text names has ended, and Took so long.
	Warning  = report.Warning  // Text is the message.
	Prompt   = report.Prompt   // sudo or ssh may now ask on the terminal, until the node's next Step.
	Note     = report.Note     // Text says why a route or driver was taken or passed over, or why a step waits.
)
