// Package target decides which variant of an image a node gets, and holds the outcome.
// Both stages of a load, transfer and publish, work on these targets.
package target

import (
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

// Target is one image on one node.
type Target struct {
	Node  *access.Node
	Image *image.Image
	Order int // The image's place among those of the load.

	// Variant is what the node gets. For wasm, it is not ready to send until Package.
	Variant *image.Variant
	Outcome Outcome
	Err     error // Set if the Outcome is Failed.
}

// New chooses the variant for the first of the platforms that the image has. None means the node's own.
// The target is done at once if the image does not suit the node.
func New(node *access.Node, source *image.Image, order int, platforms []ocispec.Platform) *Target {
	t := &Target{Node: node, Image: source, Order: order}
	if len(platforms) == 0 {
		platforms = []ocispec.Platform{node.Platform}
	}
	variant, err := source.For(platforms...)
	hasContainer := err == nil && variant.Wasm == nil && !t.IsOnKrustlet()
	switch {
	case hasContainer:
		t.choose(variant, variant.ID)
	case source.Wasm() != nil:
		t.Variant = source.Wasm()
	case t.IsOnKrustlet():
		t.Skip("krustlet runs only wasm, and this is a container image")
	default:
		t.Fail(err)
	}
	return t
}

func (t *Target) choose(variant *image.Variant, id digest.Digest) {
	t.Variant = variant
	t.Outcome.ID = id
}

// IsOnKrustlet reports whether the node runs bare wasm modules, and no containers.
func (t *Target) IsOnKrustlet() bool { return t.Node.Runtime == detect.KrustletRuntime }

// IsDone reports whether the target has its outcome.
func (t *Target) IsDone() bool { return t.Outcome.Status != "" }

// HasSucceeded reports whether a pod can start from the image on the node.
func (t *Target) HasSucceeded() bool {
	return t.Outcome.Status == Loaded || t.Outcome.Status == Present
}

// Succeed records that a pod can start from the image, which was Loaded or was Present.
func (t *Target) Succeed(status Status) {
	t.Outcome.Status = status
	t.Outcome.RefUsable = true
}

// Skip records why the node does not get the image.
func (t *Target) Skip(reason string) {
	t.Outcome.Status = Skipped
	t.Outcome.Reason = reason
}

// Fail records a failure.
func (t *Target) Fail(err error) {
	t.Outcome.Status = Failed
	t.Err = err
}

// Pending returns those of the targets that have no outcome yet.
func Pending(targets []*Target) []*Target {
	return slices.DeleteFunc(slices.Clone(targets), (*Target).IsDone)
}
