package dev

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

// round ends when the images are on the nodes. Their rollout goes on beside the loop, so that no save waits for a pod.
func (r *runner) round(ctx context.Context, work Work) error {
	r.returnToFolder()
	r.pruner.pause()
	r.noteChanges(work)
	r.lag.beginRound(work)
	defer r.follower.endSync()
	if r.stale.Swap(false) || r.session.IsOutdated() {
		r.renewSession()
	}
	builds, err := r.deliver(ctx, work, r.request(work))
	return errors.Join(err, r.purge(ctx, work, builds))
}

func (r *runner) request(work Work) session.BuildRequest {
	request := r.Request
	request.Patching.InLoop, request.Patching.Changes = true, &r.changes
	for _, target := range work.Targets {
		request.Only = append(request.Only, target.Name)
	}
	return request
}

// deliver builds, loads and starts the rollouts. It shows any failure, and returns the builds that were made.
func (r *runner) deliver(ctx context.Context, work Work, request session.BuildRequest) ([]session.Build, error) {
	builds, err := r.buildAndLoad(ctx, work, request, nil)
	code := problem.CodeOf(err)
	if err != nil && ctx.Err() == nil && code != problem.BuildFailed && code != problem.Config {
		// The nodes or the engine may have restarted, so the round gets a second try with new connections.
		r.renewSession()
		builds, err = r.buildAndLoad(ctx, work, request, builds)
	}
	r.lag.learn(builds)
	event.Emit(ctx, event.Event{Kind: event.LoadsEnded})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		failAndWatch(ctx, err)
	}
	usable := slices.DeleteFunc(slices.Clone(builds), func(each session.Build) bool { return !each.Usable() })
	if len(usable) > 0 {
		r.pruner.resume(r.session)
		r.rollOut(ctx, work, usable)
	}
	return builds, err
}

// buildAndLoad only loads the images that an earlier try has built, so that no hook or custom command runs twice.
func (r *runner) buildAndLoad(
	ctx context.Context, work Work, request session.BuildRequest, earlier []session.Build,
) ([]session.Build, error) {
	if err := r.reachCluster(ctx); err != nil {
		return nil, err
	}
	if len(earlier) == 0 {
		return r.runJobs(ctx, work, request)
	}
	builds, loadErr := r.session.LoadAgain(ctx, earlier)
	request.Only = slices.DeleteFunc(slices.Clone(request.Only), func(name string) bool {
		return slices.ContainsFunc(earlier, func(each session.Build) bool { return each.BuiltAs() == name })
	})
	if len(request.Only) == 0 {
		return builds, loadErr
	}
	rest, err := r.runJobs(ctx, work, request)
	return append(builds, rest...), errors.Join(loadErr, err)
}

// runJobs builds, syncs and loads each image, side by side. It returns those that were asked for and built.
func (r *runner) runJobs(ctx context.Context, work Work, request session.BuildRequest) ([]session.Build, error) {
	batch, err := r.session.StartBuilds(ctx, request)
	if err != nil {
		return nil, err
	}
	var jobs sync.WaitGroup
	for _, each := range batch.Jobs {
		jobs.Go(func() { r.runJob(ctx, work, each) })
	}
	jobs.Wait()
	builds, err := batch.End(ctx)
	return slices.DeleteFunc(builds, func(each session.Build) bool { return each.OnlyNeeded }), err
}

// runJob syncs before the nodes get the build, since the user waits only for the containers.
func (r *runner) runJob(ctx context.Context, work Work, job *session.Job) {
	if patch := job.Patch(ctx); patch != nil {
		if job.Refusal == nil {
			job.Refusal = r.refusePatch(patch)
		}
		r.syncPatch(work, patch, job.Refusal != nil)
	}
	if replacement := job.Build().Replacement; replacement != nil {
		r.syncPatch(work, replacement, false)
	}
	job.Load(ctx)
}

func (r *runner) reachCluster(ctx context.Context) error {
	// Looking for the cluster comes first, since it may take long, and a save must be able to cancel it.
	cluster, err := r.session.Cluster(ctx)
	if err != nil {
		return err
	}
	if err := r.connect(r.session); err != nil {
		return err
	}
	api, err := r.session.API("dev")
	if err != nil {
		return err
	}
	r.nodes.know(cluster.Nodes)
	r.client.set(api)
	return nil
}

func (r *runner) rollOut(ctx context.Context, work Work, builds []session.Build) {
	var summary event.Round
	var images []loaders.ImageReport
	for _, each := range builds {
		r.synced.Learn(each.ImageReport)
		images = append(images, each.ImageReport)
		summary.Images = append(summary.Images, string(each.Name))
		summary.Build = max(summary.Build, each.Took)
		summary.Load = max(summary.Load, each.LoadTook)
	}
	options := r.session.RolloutOptions(ctx, r.client.current(), session.Matching{Project: r.Request.Project})
	options.InLoop, options.Synced = true, &r.synced
	r.follower.deliver(delivery{
		images: images, options: options, summary: summary, since: work.Since,
		afterwards: func() { r.pruner.add(images) },
	})
}
