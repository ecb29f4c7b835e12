package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

// Batch builds some of a project's images side by side. The caller takes each Job through its steps,
// in a goroutine of its own, and then calls End.
type Batch struct {
	Jobs []*Job

	session *Session
	request BuildRequest
	record  record.Record
	members []member
	options build.Options
	earlier []record.Build // The record from before the batch.
	running *build.Batch
}

func (s *Session) newBatch(
	ctx context.Context, request BuildRequest, selected []member, platforms []ocispec.Platform,
) (*Batch, error) {
	b := &Batch{session: s, request: request, options: build.Options{
		Platforms:    platforms,
		Args:         request.Args,
		Jobs:         cmp.Or(request.Jobs, request.Project.Jobs),
		Sources:      s.imageOptions(),
		Clients:      s.engines,
		PatchInCache: request.Patching.InLoop,
		Changes:      request.Patching.Changes,
	}}
	var err error
	b.members, err = request.withNeeded(ctx, selected, b.options)
	if err != nil {
		return nil, err
	}
	for _, each := range b.members {
		for _, warning := range each.Warnings {
			event.WarnOncef(ctx, "%s", warning)
		}
		warnOfUnlistedPlatforms(ctx, each.Image, platforms)
	}
	b.record, err = s.record()
	if err != nil || request.Project.Partial {
		return b, err
	}
	if err := b.record.KeepOnly(request.Project.Keys()); err != nil {
		event.WarnOncef(ctx, "the build record keeps an image that the project has dropped: %s", err)
	}
	return b, nil
}

// run is the whole batch, for a caller that has nothing to do between the steps of a job.
func (b *Batch) run(ctx context.Context) ([]Build, error) {
	if err := b.start(ctx); err != nil {
		return nil, err
	}
	var jobs sync.WaitGroup
	for _, each := range b.Jobs {
		jobs.Go(func() {
			each.Patch(ctx)
			each.Build()
			each.Load(ctx)
		})
	}
	jobs.Wait()
	return b.End(ctx)
}

func (b *Batch) start(ctx context.Context) (err error) {
	if err := b.runHooks(ctx, spec.Hooks.Before); err != nil {
		return err
	}
	var targets []build.Target
	for _, each := range b.members {
		each.MayPatch = b.request.Patching.allows(each.Image)
		targets = append(targets, each.Target)
	}
	b.earlier, _ = b.record.Builds() // There may be none.
	b.running, err = build.Start(ctx, targets, b.options)
	if err != nil {
		return err
	}
	for i, running := range b.running.Jobs {
		b.Jobs = append(b.Jobs, &Job{batch: b, own: b.members[i], running: running})
	}
	return nil
}

// End runs the project's last hooks. It returns the images that were built, even if others failed.
func (b *Batch) End(ctx context.Context) ([]Build, error) {
	var builds []Build
	var failures []error
	for _, each := range b.Jobs {
		builds, failures = append(builds, each.builds...), append(failures, each.loadErr)
	}
	_, err := b.running.Wait(ctx)
	if err == nil {
		err = b.runHooks(ctx, spec.Hooks.After)
	}
	// Another tool that names the image also builds its children itself.
	if err == nil && !b.request.AsChoosesImage {
		b.warnOfChildrenLeftBehind(ctx, builds)
	}
	slices.SortStableFunc(builds, func(x, y Build) int { return x.entry.Order - y.entry.Order })
	return builds, errors.Join(append([]error{err}, failures...)...)
}

// runHooks runs the hooks that come before the batch's images, or after them. Shared hooks run once.
func (b *Batch) runHooks(ctx context.Context, side func(spec.Hooks, context.Context, io.Writer) error) error {
	var done []spec.Hooks
	for _, each := range b.members {
		if each.Hooks == nil || slices.Contains(done, each.Hooks) {
			continue
		}
		done = append(done, each.Hooks)
		log := event.StartBuild(ctx, event.Hooks)
		err := side(each.Hooks, ctx, log)
		log.End(err)
		if err != nil {
			return problem.BuildFailed.Default(err)
		}
	}
	return nil
}

// handsOn reports whether the images go to the nodes or to skaffold at once, so that no later load is needed.
func (b *Batch) handsOn() bool { return b.request.Load || b.request.Skaffold != nil }
