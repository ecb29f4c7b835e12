package loaders

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/pkg/image"
)

func (j *job) survey(ctx context.Context) (noderuntime.Holdings, error) {
	ctx, watch := j.loader.watch(ctx)
	defer watch.stop()
	var wanted []noderuntime.Wanted
	var packed []digest.Digest
	for _, it := range j.items {
		spellings := []string{image.Name(it.source.Name.Short()).Repository(), image.Name(it.source.Typed).Repository()}
		wanted = append(wanted, noderuntime.Wanted{Name: it.name, Ref: it.ref, ID: it.id, Chains: it.chains, Spellings: spellings})
		packed = append(packed, it.variant.Blobs...)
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
	j.settle()
	if len(j.items) == 0 {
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
