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
	"github.com/devload/devload/internal/format/buildlog"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

// batch builds some of a project's images side by side.
type batch struct {
	session *Session
	request BuildRequest
	record  record.Record
	members []Member
	options build.Options
	earlier []record.Build // The record from before the batch.
	running *build.Batch
	jobs    []*Job
	// unattended are the jobs that the batch itself takes through their steps.
	unattended sync.WaitGroup
}

func (s *Session) newBatch(
	ctx context.Context, request BuildRequest, selected []Member, platforms []ocispec.Platform,
) (*batch, error) {
	b := &batch{session: s, request: request, options: build.Options{
		Platforms: platforms,
		Args:      request.Args,
		Jobs:      cmp.Or(request.Jobs, request.Project.Jobs),
		Sources:   s.imageOptions(),
		Clients:   s.engines,
		InLoop:    request.Patching.InLoop,
		Cold:      request.Warm != nil && !*request.Warm,
		NoCache:   request.NoCache,
		Changes:   request.Patching.Changes,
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

// run returns the images that were built, even if others failed.
func (b *batch) run(ctx context.Context) ([]Build, error) {
	if err := b.runHooks(ctx, spec.Hooks.Before); err != nil {
		return nil, err
	}
	if err := b.start(ctx); err != nil {
		return nil, err
	}
	for _, each := range b.jobs {
		b.unattended.Go(func() { each.run(ctx) })
	}
	b.unattended.Wait()

	var builds []Build
	var failures []error
	for _, each := range b.jobs {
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

func (b *batch) start(ctx context.Context) (err error) {
	var targets []build.Target
	for _, each := range b.members {
		each.MayPatch = b.request.Patching.allows(each.Image)
		each.SyncsEarly = b.request.Patching.IsSynced && !each.OnlyNeeded
		each.RefuseMappings = func(ctx context.Context) error { return b.refusePatch(ctx, each) }
		targets = append(targets, each.Target)
		b.sendBaseAhead(ctx, each)
	}
	b.earlier, _ = b.record.Builds() // There may be none.
	b.running, err = build.Start(ctx, targets, b.options)
	if err != nil {
		return err
	}
	for i, running := range b.running.Jobs {
		b.jobs = append(b.jobs, &Job{batch: b, own: b.members[i], running: running})
	}
	return nil
}

// runHooks runs the hooks that come before the batch's images, or after them. Shared hooks run once.
func (b *batch) runHooks(ctx context.Context, side HookSide) error {
	var done []spec.Hooks
	for _, each := range b.members {
		if each.Hooks == nil || slices.Contains(done, each.Hooks) {
			continue
		}
		done = append(done, each.Hooks)
		if err := RunHooks(ctx, each.Hooks, side); err != nil {
			return err
		}
	}
	return nil
}

// HookSide is spec.Hooks.Before or spec.Hooks.After.
type HookSide func(spec.Hooks, context.Context, io.Writer) error

// RunHooks runs the commands that come before the builds, or after them.
func RunHooks(ctx context.Context, hooks spec.Hooks, side HookSide) error {
	err := buildlog.Run(ctx, event.Hooks, func(log io.Writer) error { return side(hooks, ctx, log) })
	return problem.BuildFailed.Default(err)
}

// handsOn reports whether the images go to the nodes or to skaffold at once, so that no later load is needed.
func (b *batch) handsOn() bool { return b.request.Load || b.request.Skaffold != nil }
