package build

import (
	"context"
	"errors"
	"fmt"

	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
)

// makePatch makes the result a patch build, unless the plan or refuse gives a reason against that.
func (r *Result) makePatch(ctx context.Context, steps *patchbuild.Job, refuse func(*patchbuild.Patch) error) error {
	patch, err := steps.Plan(ctx)
	if err != nil {
		return err
	}
	if err := refuse(patch); err != nil {
		return err
	}
	source, err := steps.Store(ctx)
	if err == nil {
		r.Source.From, r.Patch = source, patch
	}
	return err
}

var errNothingToDeliver = errors.New("the Dockerfile copies every file of its rules")

// addDeliveries puts the files of the target's rules on top of a whole build.
func (r *Result) addDeliveries(ctx context.Context, steps *patchbuild.Job, target Target) {
	err := r.makePatch(ctx, steps, func(patch *patchbuild.Patch) error {
		switch {
		case patch.Undelivered != nil:
			return patch.Undelivered
		case patch.Files() == 0:
			return errNothingToDeliver
		case !target.MayPatch:
			return errors.New("its patch builds are turned off")
		case target.RefuseDeliveries != nil:
			return target.RefuseDeliveries(ctx)
		}
		return nil
	})
	if err == nil {
		r.Syncs.Patches = append(r.Syncs.Patches, r.Patch)
	} else if !errors.Is(err, errNothingToDeliver) {
		warnOfUndelivered(ctx, target, err)
	}
}

func warnOfUndelivered(ctx context.Context, target Target, why error) {
	if why != nil && ctx.Err() == nil {
		first := target.Deliveries[0]
		event.WarnOncef(ctx, "%s: %s has only what its Dockerfile copies of this %s, since %s; "+
			"add a COPY for what its pods need, or list the rest in .dockerignore", first.Place, target.Name, first.How, why)
	}
}

func explainWholeBuild(ctx context.Context, name string, refusal error) {
	kind := event.Note
	if errors.Is(refusal, patchbuild.ErrNoWholeBuild) {
		kind = event.Detail
	}
	event.Emit(ctx, event.Event{Kind: kind, Text: fmt.Sprintf("%s gets a whole build: %s", name, refusal), Once: true})
}
