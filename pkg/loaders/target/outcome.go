package target

import "github.com/opencontainers/go-digest"

// Status is how an image fared on a node. Its values appear in JSON output and never change.
type Status string

// After Loaded and Present, a pod can start from the image on that node.
const (
	Loaded  Status = "loaded"
	Present Status = "present"
	Skipped Status = "skipped"
	Failed  Status = "failed"
)

// DryRunReason is the Reason of a node that a load would have written to.
const DryRunReason = "dry run"

// Outcome is what became of a target. loaders.NodeReport publishes it, and describes each field.
type Outcome struct {
	Status    Status // Empty while the target is pending.
	ID        digest.Digest
	RefUsable bool
	// Digests are those besides ID by which the status of a pod on the node may name the image.
	Digests []digest.Digest
	Pod     string
	Reason  string

	BytesSent, BytesToSend      int64
	LayersSent, LayersPresent   int
	LayersPatched, FilesPatched int
}
