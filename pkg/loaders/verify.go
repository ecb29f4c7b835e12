package loaders

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
)

// CRI learns of a new name by an event, usually within milliseconds.
const (
	criTimeout   = 10 * time.Second
	firstRecheck = 4 * time.Millisecond
)

var errRemoved = errors.New("removed from the node meanwhile")

// isLoss reports whether the node has lost a layer or a name, which sending again can mend.
func isLoss(err error) bool {
	return errors.Is(err, store.ErrLayerMissing) || errors.Is(err, errRemoved)
}

// verify asks the node until it can run each image, or it is clear that it will not.
// The error that it returns concerns the targets that are still pending.
func (j *job) verify(ctx context.Context) error {
	defer event.StartStep(ctx, j.node.Name, "verify")()
	if err := j.awaitPrunes(ctx); err != nil {
		return err
	}
	if err := j.checkBlobs(ctx); err != nil {
		return err
	}
	deadline := time.Now().Add(min(criTimeout, j.loader.cluster.Watchdogs().Timeout))
	for pause := firstRecheck; ; pause = min(pause*3/2, time.Second) {
		state, err := j.probe(ctx)
		if err != nil {
			return err
		}
		for _, t := range j.pending() {
			j.judge(t, state, time.Now().After(deadline))
		}
		if len(j.pending()) == 0 {
			return nil
		}
		if err := j.checkNothingLost(ctx, state); err != nil {
			return err
		}
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
}

// judge gives a target its status, unless CRI may still come to list it, or it has to be sent again.
func (j *job) judge(t *target, state store.State, isOverdue bool) {
	image := t.wanted
	t.digests = t.digestsOn(state)
	if state.CanRun(image) {
		t.succeed(Loaded)
		return
	}
	if !state.HasLayers(image) {
		return
	}
	hasRef := state.Names[image.Ref] == image.ID
	current := state.Names[image.Name]
	// While the name is on the image that it had before, CRI may only be late.
	isTaken := current != "" && (current != j.before.Names[image.Name] || isOverdue)
	switch {
	case hasRef && isTaken:
		t.report.RefUsable = true
		t.fail(problem.NameTaken.Errorf(
			"another load gave the name to image %.19s meanwhile; this image is on the node as %s", current, image.Ref))
	case isOverdue:
		t.fail(fmt.Errorf(
			"the image was imported, but CRI does not list it as %s; see the log of the node's runtime", image.Name))
	}
}

// checkNothingLost fails if a prune or the kubelet has removed a layer or a name.
// It accepts a name that CRI has yet to list.
func (j *job) checkNothingLost(ctx context.Context, state store.State) error {
	var unlisted []string
	for _, t := range j.pending() {
		if !state.HasLayers(t.wanted) {
			return fmt.Errorf("the imported image is not unpacked: %w; load again", store.ErrLayerMissing)
		}
		if state.Names[t.wanted.Ref] == "" {
			unlisted = append(unlisted, t.wanted.Ref)
		}
		if state.Names[t.wanted.Name] == "" && !t.action.writeName {
			unlisted = append(unlisted, t.wanted.Name)
		}
	}
	if len(unlisted) == 0 {
		return nil
	}
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	removed, err := notStored(ctx, j.store, unlisted)
	if len(removed) > 0 {
		return fmt.Errorf("%s was %w; load again", removed[0], errRemoved)
	}
	return err
}

// confirm asks the runtime itself for the images, on a node where it may not see what the store holds.
func (j *job) confirm(ctx context.Context, targets []*target) {
	runtime, canConfirm := j.store.(store.Confirmer)
	if !canConfirm {
		return
	}
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	for _, t := range targets {
		if err := runtime.Confirm(ctx, t.wanted); err != nil {
			t.report.RefUsable = false
			t.fail(err)
		}
	}
}

// notStored returns the names that the runtime itself does not have, whatever CRI says.
func notStored(ctx context.Context, in store.Store, names []string) ([]string, error) {
	stored, err := in.Names(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(stored, name) }), nil
}
