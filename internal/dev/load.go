package dev

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/dev/follow"
	"github.com/devload/devload/internal/dev/loop"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// lastingFailures are those that only the user can mend. Any other may be a node or an engine that restarts.
var lastingFailures = []problem.Code{
	problem.Usage, problem.Config, problem.NotAllowed, problem.PlatformMismatch, problem.BadArchive,
	problem.NameTaken, problem.NoRegistry, problem.RegistryAuth, problem.RegistryUntrusted, problem.RegistryPlainHTTP,
}

func markIfPassing(err error) error {
	if err == nil || slices.Contains(lastingFailures, problem.CodeOf(err)) {
		return err
	}
	return loop.Passing(err)
}

// Load makes its second try at once and in silence, since connections may have broken while they were idle.
func (r *runner) Load(ctx context.Context, made session.Build) (session.Build, error) {
	defer r.pruner.holdOff()()
	loaded, err := r.loadOnce(ctx, made)
	if err != nil && ctx.Err() == nil {
		loaded, err = r.loadOnce(ctx, made)
	}
	// The content reference is enough for a rollout, unless the workloads keep the tag.
	if err != nil && loaded.Usable() && !r.synced.Covers(made.Name) {
		event.Warnf(ctx, "%s", err)
		err = nil
	}
	if err == nil {
		r.synced.Learn(loaded.ImageReport)
	}
	return loaded, markIfPassing(err)
}

func (r *runner) loadOnce(ctx context.Context, made session.Build) (session.Build, error) {
	connected, err := r.sessions.use(ctx)
	if err != nil {
		return made, err
	}
	defer connected.release()
	loaded, err := connected.LoadBuild(ctx, made)
	if err != nil {
		connected.retire()
	}
	return loaded, err
}

// Deliver also has the earlier builds pruned, once the pods no longer need them.
func (r *runner) Deliver(loaded session.Build, report func(follow.Outcome)) {
	project := r.request().Project
	options := r.Session.RolloutOptions(r.lasting, r.follower.API(), session.Matching{Project: project})
	options.IsReapplied, options.Synced = project.Deploy != nil, &r.synced
	r.follower.Deliver(loaded.ImageReport, options, func(outcome follow.Outcome) {
		if outcome.State != event.StateStarting {
			r.pruner.add(loaded.ImageReport)
		}
		report(outcome)
	})
	r.endSync(r.workOn(loaded.OwnName()))
}

// Drop implements loop.Steps.
func (r *runner) Drop(name image.Name) {
	r.follower.Drop(name)
	r.endSync(r.workOn(name))
}

// Ports implements loop.Steps.
func (r *runner) Ports(ctx context.Context, pods []corev1.Pod) []string { return r.ports.To(ctx, pods) }
