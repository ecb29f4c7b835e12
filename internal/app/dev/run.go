package dev

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/devload/devload/internal/app/project/spec"
	"github.com/devload/devload/internal/app/rollout"
	"github.com/devload/devload/internal/app/session"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Observer is told what the rounds do, beyond what their session tells. Calls may overlap.
type Observer interface {
	session.Observer
	// OnError gets a failure that the loop survives.
	OnError(err error)
	// OnRound is called when a round has loaded at least one image.
	OnRound(summary Summary)
	OnClusterRecreated()
	OnPodLog(source, line string)
}

// Summary is how a round went.
type Summary struct {
	Images               []image.Name
	Build, Load, Rollout time.Duration
	RolloutErr           error
}

// runner is what the rounds of one Run share.
type runner struct {
	options  session.Options
	request  session.BuildRequest // Its Project is the last one that could be read.
	observer Observer
	session  *session.Session
	// connect makes the session's connections last longer than the round that opens them.
	connect func(*session.Session) error
	// recreated tells that the session is that of a cluster which has been replaced.
	recreated atomic.Bool

	unpruned []loaders.ImageReport     // The last round's new builds.
	pruned   map[image.Name]image.Name // Each image's build at its last prune.
	logs     Logs
}

// Run builds, loads and rolls out the requested images on each save, until ctx ends.
func Run(ctx context.Context, options session.Options, request session.BuildRequest, observer Observer) error {
	options.Observer = observer
	options.Prune = true
	options.Rollout = cmp.Or(options.Rollout, rollout.SetImage)
	r := &runner{
		options:  options,
		request:  request,
		observer: observer,
		session:  session.New(options),
		connect:  func(s *session.Session) error { return s.Connect(ctx) },
		pruned:   map[image.Name]image.Name{},
		logs:     Logs{OnLine: observer.OnPodLog},
	}
	defer r.logs.Close()
	defer func() { r.session.Close() }()
	if err := r.connect(r.session); err != nil {
		return err
	}
	api, err := r.session.API("dev")
	if err != nil {
		return err
	}
	// A later `kubectl config use-context` must not take the loop to another cluster.
	r.options.Target.Context = api.Context
	identity, _ := api.Identity(ctx) // On a failure, the first identity that is seen later counts.

	var watching sync.WaitGroup
	defer watching.Wait()
	looping, stop := context.WithCancel(ctx)
	defer stop()
	everything := make(chan struct{}, 1)
	watching.Go(func() {
		watchCluster(looping, r.options.Target, identity, func() { r.onRecreated(everything) })
	})
	loop := Loop{
		Project:    func() ([]build.Target, []string, error) { return r.readProject(looping) },
		Bases:      r.bases,
		Round:      r.round,
		AfterRound: r.prune,
		Everything: everything,
		OnError:    observer.OnError,
	}
	return loop.Run(looping)
}

func (r *runner) onRecreated(everything chan<- struct{}) {
	r.recreated.Store(true)
	r.observer.OnClusterRecreated()
	select {
	case everything <- struct{}{}:
	default: // A round of all images is due already.
	}
}

// readProject keeps the project for the rounds, so that they go on while its file is broken.
func (r *runner) readProject(ctx context.Context) ([]build.Target, []string, error) {
	read, err := r.session.ReadProject(ctx, r.request, spec.ToDevelop)
	if err != nil {
		return nil, nil, err
	}
	selected, err := read.Select(r.request.Names)
	if err != nil {
		return nil, nil, err
	}
	r.request.Project = read
	return targetsOf(selected), read.Files, nil
}

func (r *runner) bases(ctx context.Context, target build.Target) []build.Target {
	needed, _ := r.request.Project.NeededBy(ctx, []spec.Image{{Target: target}}, build.Options{Args: r.request.Args})
	return targetsOf(needed)
}

func targetsOf(images []spec.Image) []build.Target {
	var targets []build.Target
	for _, each := range images {
		if each.Hooks != nil {
			each.Builder = amidHooks{each.Builder}
		}
		targets = append(targets, each.Target)
	}
	return targets
}

// renewSession drops every client and connection. The new session has the same context's name.
func (r *runner) renewSession() {
	r.session.Close()
	r.session = session.New(r.options)
}

func (r *runner) round(ctx context.Context, targets []build.Target) error {
	r.unpruned = nil
	recreated := r.recreated.Swap(false)
	if recreated || r.session.IsOutdated() {
		r.renewSession()
	}
	builds, err := r.buildAndLoad(ctx, targets)
	code := problem.CodeOf(err)
	if err != nil && ctx.Err() == nil && code != problem.BuildFailed && code != problem.Config {
		// The nodes or the engine may have restarted, so the round gets a second try with new connections.
		r.renewSession()
		builds, err = r.buildAndLoad(ctx, targets)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		r.observer.OnError(err)
	}
	builds = slices.DeleteFunc(builds, func(each session.Build) bool { return !each.Usable() })
	if len(builds) > 0 {
		r.rollOut(ctx, builds)
	}
	r.observer.OnDetail(fmt.Sprintf("%d goroutines", runtime.NumGoroutine()))
	return err
}

func (r *runner) buildAndLoad(ctx context.Context, targets []build.Target) ([]session.Build, error) {
	// Looking for the cluster comes first, since it may take long, and a save must be able to cancel it.
	if _, err := r.session.Cluster(ctx); err != nil {
		return nil, err
	}
	if err := r.connect(r.session); err != nil {
		return nil, err
	}
	request := r.request
	for _, target := range targets {
		request.Only = append(request.Only, target.Name)
	}
	return r.session.BuildAndLoad(ctx, request)
}

func (r *runner) rollOut(ctx context.Context, builds []session.Build) {
	var summary Summary
	var images []loaders.ImageReport
	for _, each := range builds {
		images = append(images, each.ImageReport)
		summary.Images = append(summary.Images, each.Name)
		summary.Build = max(summary.Build, each.Took)
		summary.Load = max(summary.Load, each.LoadTook)
	}
	began := time.Now()
	results, err := r.session.Rollout(ctx, images, session.Matching{Project: r.request.Project})
	if ctx.Err() != nil {
		return
	}
	summary.Rollout, summary.RolloutErr = time.Since(began), err
	r.observer.OnRound(summary)
	r.followLogs(ctx, results)
	r.unpruned = slices.DeleteFunc(images, func(each loaders.ImageReport) bool {
		return r.pruned[each.Name] == each.Ref
	})
}

func (r *runner) followLogs(ctx context.Context, results []rollout.Result) {
	api, err := r.session.API("dev")
	if err != nil {
		return // The rollout has reported this failure.
	}
	for _, result := range results {
		if result.Ready {
			r.logs.Follow(ctx, api, result.Workload, result.Pods)
		}
	}
}

func (r *runner) prune(ctx context.Context) {
	r.session.PruneAfterLoad(ctx, r.unpruned)
	for _, each := range r.unpruned {
		r.pruned[each.Name] = each.Ref
	}
}
