package loaders

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/noderuntime"
)

// CRI learns of an import by an event, usually within milliseconds.
const (
	criPatience  = 10 * time.Second
	firstRecheck = 4 * time.Millisecond
)

// verify settles each image that the node can run, or that it will not come to.
// What it returns concerns the images that are left.
func (j *job) verify(ctx context.Context) error {
	defer j.loader.step(j.Name, "verify")()
	if err := j.awaitPrunes(ctx); err != nil {
		return err
	}
	deadline := time.Now().Add(min(criPatience, j.loader.options.StallTimeout))
	for pause := firstRecheck; ; pause = min(pause*3/2, time.Second) {
		has, err := j.survey(ctx)
		if err != nil {
			return err
		}
		for _, it := range j.items {
			j.judge(it, has, time.Now().After(deadline))
		}
		j.settle()
		if len(j.items) == 0 {
			return nil
		}
		if err := j.checkNothingLost(ctx, has); err != nil {
			return err
		}
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
}

// judge gives an image its outcome, unless CRI may still come to list it, or it has to be sent again.
func (j *job) judge(it *item, has noderuntime.Holdings, overdue bool) {
	current := has.Names[it.name]
	switch {
	case it.runsFrom(has):
		it.report.Status, it.report.RefUsable = Loaded, true
	case !it.unpackedIn(has):
	case has.Names[it.ref] == it.id && current != "" && (current != j.before.Names[it.name] || overdue):
		it.report.RefUsable = true
		it.report.fail(problem.NameTaken.Errorf("another load gave the name to image %.19s meanwhile; this image is on the node as %s", current, it.ref))
	case overdue:
		it.report.fail(fmt.Errorf("the image was imported, but CRI does not list it as %s; see the log of the node's runtime", it.name))
	}
}

// checkNothingLost tells a layer or name that a prune or the kubelet has removed from one that CRI has yet to list.
func (j *job) checkNothingLost(ctx context.Context, has noderuntime.Holdings) error {
	var unlisted []string
	for _, it := range j.items {
		if !it.unpackedIn(has) {
			return fmt.Errorf("the imported image is not unpacked: %w; load again", noderuntime.ErrLayerMissing)
		}
		if has.Names[it.ref] == "" {
			unlisted = append(unlisted, it.ref)
		}
		if has.Names[it.name] == "" && !it.writeName {
			unlisted = append(unlisted, it.name)
		}
	}
	if len(unlisted) == 0 {
		return nil
	}
	ctx, watch := j.loader.watch(ctx)
	defer watch.stop()
	removed, err := j.unrecorded(ctx, unlisted)
	if len(removed) > 0 {
		return fmt.Errorf("%s was %w; load again", removed[0], errRemoved)
	}
	return err
}

var errRemoved = errors.New("removed from the node meanwhile")

// isLoss tells the failures that sending again can mend.
func isLoss(err error) bool {
	return errors.Is(err, noderuntime.ErrLayerMissing) || errors.Is(err, errRemoved)
}
