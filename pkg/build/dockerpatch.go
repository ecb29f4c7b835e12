package build

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
)

// makePatch makes the result a patch build, unless the plan or the job's caller gives a reason against that.
func (r *Result) makePatch(ctx context.Context, steps *patchbuild.Job, job *Job) error {
	patch, err := steps.Plan(ctx)
	if err != nil {
		return err
	}
	if err := job.offer(patch); err != nil {
		return err
	}
	return r.store(ctx, steps, patch)
}

func (r *Result) store(ctx context.Context, steps *patchbuild.Job, patch *patchbuild.Patch) error {
	source, err := steps.Store(ctx)
	if err == nil {
		r.Source.From, r.Patch = source, patch
		warnOfUnmapped(ctx, patch.Unmapped)
	}
	return err
}

// mappingRefusal says why the target's image cannot have a patch layer for its mappings, if it cannot.
func mappingRefusal(ctx context.Context, target Target) error {
	if !target.MayPatch {
		return errors.New("its patch builds are turned off")
	}
	if target.RefuseMappings == nil {
		return nil
	}
	return target.RefuseMappings(ctx)
}

// addMappings puts the files of the target's mappings on top of a whole build.
func (r *Result) addMappings(ctx context.Context, steps *patchbuild.Job, target Target) {
	patch, err := steps.PlanMappings(ctx)
	if err == nil && patch.Files() == 0 {
		warnOfUnmapped(ctx, patch.Unmapped)
		return
	}
	if err == nil {
		err = r.store(ctx, steps, patch)
	}
	if err != nil {
		warnOfUnmapped(ctx, fmt.Errorf("%s: %s has only what its Dockerfile copies, since %w",
			target.Mappings[0].Place, target.Name, err))
		return
	}
	// Synced containers are to end with this image, and not with the whole build below it.
	if last := len(r.Syncs.Patches) - 1; last >= 0 && r.Syncs.Patches[last].Replaces != "" {
		replacement := *patch
		replacement.Replaces = r.Syncs.Patches[last].Replaces
		r.Syncs.Patches[last] = &replacement
	} else {
		r.Syncs.Patches = append(r.Syncs.Patches, patch) // A later sync must know the files of its pods.
	}
}

func warnOfUnmapped(ctx context.Context, unmapped error) {
	if unmapped == nil || ctx.Err() != nil {
		return
	}
	for each := range strings.SplitSeq(unmapped.Error(), "\n") {
		event.WarnOncef(ctx, "%s; add a COPY for what its pods need, or list the rest in .dockerignore", each)
	}
}

func explainWholeBuild(ctx context.Context, name string, refusal error) {
	kind := event.Note
	if errors.Is(refusal, patchbuild.ErrNoWholeBuild) {
		kind = event.Detail
	}
	event.Emit(ctx, event.Event{Kind: kind, Text: fmt.Sprintf("%s gets a whole build: %s", name, refusal), Once: true})
}
