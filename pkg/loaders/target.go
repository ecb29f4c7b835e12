package loaders

import (
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
	"github.com/devload/devload/pkg/loaders/internal/delta"
)

// target is one image on one node.
type target struct {
	node  *access.Node
	image *image.Image
	order int // The image's place among the images of the load.
	// variant is what the node gets. For wasm, it is not ready to send until packageWasm has run.
	variant *image.Variant

	// aheadOf is set if the image is only the base of one that is still being built. See ahead.go.
	aheadOf image.Name

	report NodeReport // Its Status is empty while the target is pending.
	err    error      // Set if the Status is Failed.
	// digests are the other digests, besides its ID, by which a pod's status on this node may name the image.
	digests []digest.Digest

	// The remaining fields are the state of a transfer.
	job     *job
	wanted  store.Wanted
	action  action
	content *image.Content // Set once the layers that the action needs have been fetched.
	// derivedConfig replaces the image's config on a node that stores it under a derived ID.
	derivedConfig []byte
	bases         []delta.Base       // Earlier layers of the image's repository, the likeliest first.
	deltas        map[int]layerDelta // By the position of the layer that each stands in for.
	// unfitBases has the positions of the layers that are not worth listing, since no later delta would pay.
	unfitBases map[int]bool
}

// newTarget chooses the variant for the first of the platforms that the image has. None means the node's own.
// The target is done at once if the image does not suit the node.
func newTarget(node *access.Node, source *image.Image, order int, platforms []ocispec.Platform) *target {
	t := &target{node: node, image: source, order: order, report: NodeReport{Name: node.Name}}
	if len(platforms) == 0 {
		platforms = []ocispec.Platform{node.Platform}
	}
	variant, err := source.For(platforms...)
	hasContainer := err == nil && variant.Wasm == nil && !t.isOnKrustlet()
	switch {
	case hasContainer:
		t.variant, t.report.ID = variant, variant.ID
	case source.Wasm() != nil:
		t.variant = source.Wasm()
	case t.isOnKrustlet():
		t.skip("krustlet runs only wasm, and this is a container image")
	default:
		t.fail(err)
	}
	return t
}

// isOnKrustlet reports whether the node runs bare wasm modules, and no containers.
func (t *target) isOnKrustlet() bool { return t.node.Runtime == detect.KrustletRuntime }

func (t *target) isDone() bool { return t.report.Status != "" }

// hasSucceeded reports whether a pod can start from the image on the node.
func (t *target) hasSucceeded() bool { return t.report.Status == Loaded || t.report.Status == Present }

// succeed takes Loaded or Present.
func (t *target) succeed(status Status) {
	t.report.Status = status
	t.report.RefUsable = true
}

func (t *target) skip(reason string) {
	t.report.Status = Skipped
	t.report.Reason = reason
}

func (t *target) fail(err error) {
	t.report.Status = Failed
	t.report.Error = err.Error()
	t.err = err
}

func failAll(targets []*target, err error) {
	for _, each := range targets {
		each.fail(err)
	}
}

// pending returns the targets that have no status yet.
func pending(targets []*target) []*target {
	return slices.DeleteFunc(slices.Clone(targets), (*target).isDone)
}

func succeeded(targets []*target) []*target {
	return slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return !t.hasSucceeded() })
}
