package loaders

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/noderuntime"
	"github.com/devload/devload/internal/ociarchive"
	"github.com/devload/devload/internal/problem"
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

func (j *job) survey(ctx context.Context) (noderuntime.Holdings, error) {
	ctx, watch := j.loader.watch(ctx)
	defer watch.stop()
	var wanted []noderuntime.Wanted
	var packed []digest.Digest
	for _, it := range j.items {
		spellings := []string{image.Name(it.source.Name.Short()).Repository(), image.Name(it.source.Typed).Repository()}
		wanted, packed = append(wanted, noderuntime.Wanted{Name: it.name, Ref: it.ref, ID: it.id, Chains: it.chains, Spellings: spellings}), append(packed, it.variant.Blobs...)
	}
	has, err := j.runtime.Survey(ctx, wanted)
	if err != nil || len(packed) == 0 {
		return has, err
	}
	blobs, err := j.runtime.Blobs(ctx)
	for _, blob := range packed {
		has.Chains[blob] = has.Chains[blob] || blobs[blob]
	}
	return has, err
}

// probe settles the images that are already there, and plans the rest.
func (j *job) probe(ctx context.Context) {
	if len(j.items) == 0 {
		return
	}
	err := j.unreachable
	if err == nil {
		err = j.connect(ctx)
	}
	if err == nil {
		err = j.adopt(ctx)
	}
	if err != nil {
		j.fail(err)
		return
	}
	defer j.loader.step(j.Name, "probe")()
	for _, it := range j.items {
		j.packageWasm(ctx, it)
	}
	if j.settle(); len(j.items) == 0 {
		return
	}
	if err := j.surveyAndPlan(ctx); err != nil {
		j.fail(err)
	}
}

func (j *job) surveyAndPlan(ctx context.Context) (err error) {
	j.before, err = j.surveyAfterPrunes(ctx)
	if err == nil {
		err = j.renew(ctx)
	}
	if err != nil {
		return err
	}
	j.plan(j.before)
	if j.before.WholeImages || !slices.ContainsFunc(j.items, func(it *item) bool { return len(it.layers) > 0 }) {
		return nil
	}
	ctx, watch := j.loader.watch(ctx)
	defer watch.stop()
	j.blobs, err = j.runtime.Blobs(ctx)
	return err
}

func (j *job) surveyAfterPrunes(ctx context.Context) (noderuntime.Holdings, error) {
	if err := j.awaitPrunes(ctx); err != nil {
		return noderuntime.Holdings{}, err
	}
	return j.survey(ctx)
}

// renew makes the builds that are wanted again the newest, which a prune goes by. For a
// one-off tag that is all that a load writes, so the node is then surveyed again.
func (j *job) renew(ctx context.Context) (err error) {
	var refs []string
	for _, it := range j.items {
		wasSuperseded := j.before.Names[it.name] != it.id || noderuntime.IsOneOff(it.name)
		if j.before.Names[it.ref] == it.id && wasSuperseded {
			refs = append(refs, it.ref)
		}
	}
	stamper, stamps := j.runtime.(noderuntime.Stamper)
	if len(refs) == 0 || !stamps || j.loader.options.DryRun {
		return nil
	}
	stamping, watch := j.loader.watch(ctx)
	stampErr := stamper.Stamp(stamping, refs)
	watch.stop()
	j.before, err = j.surveyAfterPrunes(ctx)
	wasPruned := slices.ContainsFunc(refs, func(ref string) bool { return j.before.Names[ref] == "" })
	if stampErr != nil && !wasPruned {
		j.loader.emit(Event{Kind: Warning, Text: fmt.Sprintf("on %s, a prune may take this build for an older one: %s", j.Name, stampErr)})
	}
	return err
}

func (j *job) plan(has noderuntime.Holdings) {
	var wants []want
	for _, it := range j.items {
		wants = append(wants, it.want)
	}
	for i, planned := range plan(wants, has) {
		it := j.items[i]
		it.action, it.report.LayersPresent = planned, len(it.chains)
		if !planned.needed() {
			it.report.Status, it.report.RefUsable = Present, true
			if j.retries > 0 {
				it.report.Status = Loaded // By the try before this one.
			}
		}
	}
	j.settle()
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
