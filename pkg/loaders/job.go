package loaders

import (
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/internal/driver/ociarchive"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// job is one load on one node.
type job struct {
	*node
	items       []*item // Those still to be settled.
	before      noderuntime.Holdings
	blobs       noderuntime.Digests
	unreachable error // Set if connecting has been tried in vain.
	retries     int   // How often the node has lost what it was said to have.
}

// maxRetries bounds the repeats of a load. All but the last send only what the node lacks by then.
const maxRetries = 3

// item is one image on one node.
type item struct {
	want
	action
	order   int // Its place among the load's images.
	source  *image.Image
	variant *image.Variant
	content *image.Content
	report  *NodeReport
}

func newJob(n *node, images []*image.Image, reportOf func(int) *NodeReport) *job {
	j := &job{node: n}
	platforms := n.loader.options.Platforms
	if len(platforms) == 0 {
		platforms = []ocispec.Platform{n.Platform}
	}
	for i, each := range images {
		report := reportOf(i)
		report.Name = n.Name
		it := &item{want: want{name: string(each.Name), ref: string(each.Ref())}, order: i, source: each, report: report}
		variant, err := each.For(platforms...)
		switch onKrustlet := n.Runtime == detect.KrustletRuntime; {
		case each.Wasm() != nil && (err != nil || onKrustlet || variant.Wasm != nil):
			it.variant = each.Wasm() // Its packaging has to wait for the node's answer.
		case onKrustlet:
			report.Status, report.Reason = Skipped, "krustlet runs only wasm, and this is a container image"
		case err != nil:
			report.fail(err)
		default:
			it.take(variant)
		}
		j.items = append(j.items, it)
	}
	j.settle()
	return j
}

func (it *item) take(variant *image.Variant) {
	it.variant, it.id, it.report.ID = variant, variant.ID, variant.ID
	it.chains = append(chainIDs(variant.DiffIDs), variant.Blobs...)
}

// settle drops the items that have their outcome.
func (j *job) settle() {
	j.items = slices.DeleteFunc(j.items, func(it *item) bool { return it.report.Status != "" })
}

func (j *job) fail(err error) {
	for _, it := range j.items {
		it.report.fail(err)
	}
	j.items = nil
}

// finish runs the steps from sending on, and reports whether they should run again.
func (j *job) finish(ctx context.Context, parcel *parcel) (again bool) {
	err := j.send(ctx, parcel)
	imported := err == nil
	if imported {
		err = j.nameAndVerify(ctx)
	}
	j.tidy(ctx, imported)
	if !isLoss(err) || j.retries == maxRetries || ctx.Err() != nil {
		j.fail(err)
		return false
	}
	j.note(fmt.Sprintf("loading again: %s", err))
	j.retries++
	if j.retries == maxRetries {
		j.blobs = nil
		j.plan(noderuntime.Holdings{WholeImages: true})
		return true
	}
	if err := j.surveyAndPlan(ctx); err != nil {
		j.fail(err)
	}
	return len(j.items) > 0
}

func (j *job) nameAndVerify(ctx context.Context) error {
	err := j.writeNames(ctx)
	if err == nil {
		return j.verify(ctx)
	}
	if isLoss(err) || problem.CodeOf(err) == problem.Stalled || ctx.Err() != nil {
		return err
	}
	// Each runtime has its own words for a content reference that a prune has just removed.
	has, surveyErr := j.surveyAfterPrunes(ctx)
	if surveyErr == nil && slices.ContainsFunc(j.items, func(it *item) bool { return has.Names[it.ref] == "" }) {
		return fmt.Errorf("%w; the image was %w", err, errRemoved)
	}
	return err
}

func (it *item) named(name string) ociarchive.Image {
	return ociarchive.Image{Name: name, Ref: it.ref, MediaType: it.content.MediaType, Manifest: it.content.Manifest, Config: it.content.Config, Packed: len(it.variant.Blobs) > 0}
}

// writeNames comes after the unpacking, since an import writes its names first and leaves them if it fails.
func (j *job) writeNames(ctx context.Context) error {
	var images []ociarchive.Image
	for _, it := range j.items {
		if it.writeName {
			images = append(images, it.named(it.name))
		}
	}
	if len(images) == 0 {
		return nil
	}
	defer j.loader.step(j.Name, "name")()
	ctx, watch := j.loader.watch(ctx)
	defer watch.stop()
	return j.runtime.Name(ctx, images)
}
