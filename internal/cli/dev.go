package cli

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/dev"
	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/internal/app/rollout"
	"github.com/devload/devload/internal/base/notice"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

func (a *app) devCommand() *cobra.Command {
	var request buildRequest
	command := &cobra.Command{
		Use:               "dev [NAME...]",
		Short:             "Watch the project: build, load and roll out on each save, and show the new pods' logs",
		Example:           "  devload dev\n  devload dev api -n shop",
		ValidArgsFunction: a.completeProjectImages,
		RunE:              func(command *cobra.Command, names []string) error { return a.runDev(command.Context(), request, names) },
	}
	request.register(command.Flags())
	request.registerBuildArgs(command.Flags())
	return command
}

// devSession is what the rounds of one `devload dev` share.
type devSession struct {
	*app
	request  buildRequest
	site     *site                     // Nil until the cluster is reached, and again after a failure.
	unpruned []loaders.ImageReport     // The last round's new builds.
	pruned   map[image.Name]image.Name // Each image's build at its last prune.
	logs     dev.Logs
	// outdated tells that the site is that of a cluster which has been replaced.
	outdated atomic.Bool
}

func (a *app) runDev(ctx context.Context, request buildRequest, names []string) error {
	if a.output != outputText || request.DryRun {
		return problem.Usage.Errorf("dev has neither -o nor --dry-run; use `devload build --load` for those")
	}
	request.prunes = true
	request.load, request.rollout = true, cmp.Or(request.rollout, rollout.Pin)
	s := &devSession{app: a, request: request, pruned: map[image.Name]image.Name{}, logs: dev.Logs{OnLine: func(source, line string) { a.line("%s | %s", source, line) }}}
	defer s.logs.Close()
	defer s.disconnect()
	var err error
	if s.site, err = a.reach(ctx, request.loadFlags); err != nil {
		return err
	}
	// A later `kubectl config use-context` must not take the loop to another cluster.
	a.target.Context = s.site.api.Context
	identity, _ := s.site.api.Identity(ctx) // Otherwise the first one seen counts.
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	recreated := make(chan struct{}, 1)
	watching.Go(func() { s.watchCluster(ctx, identity, recreated) })
	loop := dev.Loop{
		Round: s.round, Tidy: s.tidy, Everything: recreated, OnError: a.showError,
		Project: func() ([]build.Target, []string, error) {
			project, err := project.Load(a.file)
			if err != nil {
				return nil, nil, err
			}
			targets, err := project.Select(names)
			return targets, project.Files, err
		},
	}
	return loop.Run(ctx)
}

func (s *devSession) disconnect() {
	if s.site != nil {
		s.site.loader.Close()
		s.site = nil
	}
}

// watchCluster signals when the context has come to mean another cluster, which has none of the images.
func (s *devSession) watchCluster(ctx context.Context, known string, recreated chan<- struct{}) {
	ctx = notice.Mute(ctx)
	for ctx.Err() == nil {
		identity, err := s.clusterIdentity(ctx)
		switch {
		case err != nil, identity == known:
		case known == "":
			known = identity
		case s.becomesReady(ctx):
			known = identity
			s.outdated.Store(true)
			s.note("The cluster is a new one; loading every image again")
			select {
			case recreated <- struct{}{}:
			default:
			}
		}
		_ = sleep.For(ctx, 2*time.Second) // The loop ends with ctx.
	}
}

// clusterIdentity reads the kubeconfig anew, since a recreated cluster has other credentials and often another
// address. That is why no watch can do this job, and why a silent old address is not waited for long.
func (s *devSession) clusterIdentity(ctx context.Context) (string, error) {
	api, err := s.api("dev")
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return api.Identity(ctx)
}

func (s *devSession) becomesReady(ctx context.Context) bool {
	_, err := s.awaitCluster(ctx, time.Minute)
	return err == nil
}

func (s *devSession) round(ctx context.Context, targets []build.Target) error {
	s.unpruned = nil
	if s.outdated.Swap(false) {
		s.disconnect()
	}
	built, err := s.buildAndLoad(ctx, targets)
	if code := problem.CodeOf(err); err != nil && ctx.Err() == nil && code != problem.BuildFailed && code != problem.Config {
		// The nodes may be others by now.
		s.disconnect()
		built, err = s.buildAndLoad(ctx, targets)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		s.showError(err)
	}
	if built = loadedEverywhere(built); len(built) > 0 {
		s.rollOutRound(ctx, built)
	}
	s.detail("%d goroutines", runtime.NumGoroutine())
	return err
}

func (s *devSession) buildAndLoad(ctx context.Context, targets []build.Target) ([]builtImage, error) {
	if s.site == nil {
		cluster, err := s.findCluster(ctx)
		if err != nil {
			return nil, err
		}
		// The connections serve later rounds too.
		if s.site, err = s.reachCluster(context.WithoutCancel(ctx), cluster, s.request.loadFlags); err != nil {
			return nil, err
		}
	}
	var names []string
	for _, target := range targets {
		names = append(names, target.Name)
	}
	r, err := s.newRound(s.request, names)
	if err != nil {
		return nil, err
	}
	r.loader, r.options.Platforms = s.site.loader, buildPlatforms(s.site.cluster, s.request.Nodes)
	return r.run(ctx)
}

func loadedEverywhere(built []builtImage) (loaded []builtImage) {
	for _, each := range built {
		if each.Usable() {
			loaded = append(loaded, each)
		}
	}
	return loaded
}

func (s *devSession) rollOutRound(ctx context.Context, built []builtImage) {
	var images []loaders.ImageReport
	var names []string
	var building, loading time.Duration
	for _, each := range built {
		images, names = append(images, each.ImageReport), append(names, each.Name.Short())
		building, loading = max(building, each.took), max(loading, each.loadTook)
	}
	start := time.Now()
	results, err := s.rollOut(ctx, s.site, images, s.request.loadFlags)
	ready := "ready " + formatDuration(time.Since(start))
	switch {
	case ctx.Err() != nil:
		return
	case problem.CodeOf(err) == problem.NoWorkload:
		ready = "no workload"
		s.warn("%s", err)
	case err != nil:
		ready = "not ready"
		s.showError(err)
	}
	s.line("%s  build %s  load %s  %s", strings.Join(names, ", "), formatDuration(building), formatDuration(loading), ready)
	for _, result := range results {
		if result.Ready {
			s.logs.Follow(ctx, s.site.api, result.Workload, result.Pods)
		}
	}
	s.unpruned = slices.DeleteFunc(images, func(each loaders.ImageReport) bool { return s.pruned[each.Name] == each.Ref })
}

func (s *devSession) tidy(ctx context.Context) {
	s.pruneAfterLoad(ctx, s.site, s.request.loadFlags, s.unpruned)
	for _, each := range s.unpruned {
		s.pruned[each.Name] = each.Ref
	}
}
