package loaders

import (
	"context"
	"slices"

	"github.com/devload/devload/internal/store"
)

// tagSources comes before the probe, which then finds those images present.
func (j *job) tagSources(ctx context.Context) error {
	engine, mayBeSource := j.store.(store.SourceTagger)
	if !mayBeSource || j.loader.options.DryRun || j.isAhead() {
		return nil
	}
	return engine.TagSources(ctx, wantedOf(j.targets))
}

func (j *job) probe(ctx context.Context) (store.State, error) {
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	return j.store.Probe(ctx, wantedOf(j.pending()))
}

func (j *job) probeAfterPrunes(ctx context.Context) (store.State, error) {
	if err := j.awaitPrunes(ctx); err != nil {
		return store.State{}, err
	}
	return j.probe(ctx)
}

// probeAndPlan gives each pending target its action, or finds it present.
func (j *job) probeAndPlan(ctx context.Context) error {
	actions, err := j.claimPlan(ctx)
	if err != nil {
		return err
	}
	j.assign(actions)
	needsLayers := func(planned action) bool { return len(planned.layers) > 0 }
	if j.needsBlobs || j.before.WholeImages || !slices.ContainsFunc(actions, needsLayers) {
		return nil
	}
	j.blobs, err = j.listBlobs(ctx)
	return err
}

// claimPlan returns a plan that writes nothing that another load of this process is writing to the node.
// If there is such a load, it waits for that and plans again, so that a shared layer is sent once.
func (j *job) claimPlan(ctx context.Context) ([]action, error) {
	j.claim.release()
	for {
		version := j.loader.claims[j.node].currentVersion()
		if err := j.probeAndRenew(ctx); err != nil {
			return nil, err
		}
		if err := j.findBlobReaders(ctx); err != nil {
			return nil, err
		}
		wanted := wantedOf(j.pending())
		actions := plan(wanted, j.before)
		if err := j.planBlobs(ctx, actions); err != nil {
			return nil, err
		}
		if j.loader.options.DryRun {
			return actions, nil
		}
		var retry <-chan struct{}
		j.claim, retry = j.loader.claims[j.node].take(writesOf(wanted, actions), version)
		if retry == nil {
			return actions, nil
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// probeAndRenew probes the node, and gives each earlier build that is wanted again a new load time, so that a prune
// counts it as the newest. For a one-off tag a load writes nothing else, so it then probes again in case a prune came
// first.
func (j *job) probeAndRenew(ctx context.Context) (err error) {
	j.before, err = j.probeAfterPrunes(ctx)
	if j.isAhead() {
		return err
	}
	if err == nil {
		err = j.chooseIDs(ctx)
	}
	renewer, keepsTimes := j.store.(store.Renewer)
	if err != nil || j.loader.options.DryRun || !keepsTimes {
		return err
	}
	earlier := j.earlierBuilds()
	if len(earlier) == 0 {
		return nil
	}
	renewErr := j.renew(ctx, renewer, earlier)
	j.before, err = j.probeAfterPrunes(ctx)
	wasPruned := func(image store.Wanted) bool { return j.before.Names[image.Ref] == "" }
	if err == nil && !slices.ContainsFunc(earlier, wasPruned) {
		return renewErr // Without its new time, a prune could remove the build.
	}
	return err
}

// earlierBuilds are the pending images that the node has, but that a newer build may have superseded.
func (j *job) earlierBuilds() []store.Wanted {
	var earlier []store.Wanted
	for _, image := range wantedOf(j.pending()) {
		hasRef := j.before.Names[image.Ref] == image.ID
		mayBeSuperseded := j.before.Names[image.Name] != image.ID || store.IsOneOff(image.Name)
		if hasRef && mayBeSuperseded {
			earlier = append(earlier, image)
		}
	}
	return earlier
}

func (j *job) renew(ctx context.Context, renewer store.Renewer, images []store.Wanted) error {
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	return renewer.Renew(ctx, images)
}

// planEverything is the last resort for a node that keeps losing what a probe has found.
func (j *job) planEverything() {
	j.blobs = nil
	j.before.Parents = nil // With no base, there is no delta.
	j.assign(plan(wantedOf(j.pending()), store.State{WholeImages: true}))
}

// assign takes one action for each pending target. A target that needs none is done.
func (j *job) assign(actions []action) {
	for i, t := range j.pending() {
		t.action = actions[i]
		t.report.LayersPresent = len(t.wanted.Chains) // Each layer that reaches the node takes one off.
		t.digests = t.digestsOn(j.before)
		switch {
		case t.action.isNeeded():
		case j.retries > 0:
			t.succeed(Loaded) // The attempt before this one has loaded it.
		default:
			t.succeed(Present)
		}
	}
}
