package session

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/session/named"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Result is what was built and loaded.
type Result struct {
	Builds []Build // In the project's order. A load alone has none.
	// Report lists the images, and their nodes if Loaded is set. It is nil after a failure that came before any work.
	Report   *loaders.Report
	Loaded   bool
	LoadTook time.Duration
	// PassedOver are the named images that were left out. It is nil unless LoadNamed has looked for them.
	PassedOver []named.PassedOver
	// NothingToLoad is true if this machine has none of the images that manifests name.
	NothingToLoad bool

	// The rest is for Finish. workloads is nil unless a load has succeeded.
	workloads func() (workload.Contents, error)
	match     Matching
	preload   []string
}

// listWorkloads starts a listing that runs beside a load, so that Finish can warn of the workloads that need a rollout.
// It lists nothing if there will be a rollout anyway. The session must be connected.
func (s *Session) listWorkloads(ctx context.Context) (await func() (workload.Contents, error)) {
	api, _ := s.OptionalAPI() // Finish reports a failure.
	listing, stopListing := context.WithCancel(ctx)
	await = start(func() (workload.Contents, error) {
		if api == nil || s.options.Load.DryRun || s.options.Rollout != "" {
			return workload.Contents{}, nil
		}
		return workload.List(listing, api, s.options.Scope(api))
	})
	s.closers = append(s.closers, func() {
		stopListing()
		_, _ = await()
	})
	return await
}

// Finish does what the options ask for after a load: it preloads, moves the workloads, and prunes.
// It does nothing for a result without a successful load. The workloads are nil unless a rollout was tried.
func (s *Session) Finish(ctx context.Context, result Result) ([]event.Workload, error) {
	if result.workloads == nil {
		return nil, nil
	}
	if err := s.preloadInto(ctx, result.Report, result.preload); err != nil {
		return nil, err
	}
	images := slices.DeleteFunc(slices.Clone(result.Report.Images), result.match.isPreloaded)
	workloads, err := s.rollOut(ctx, result, images)
	for _, each := range workloads {
		if each.Ready {
			event.Emit(ctx, event.Event{Kind: event.Ready, Workload: &each})
		}
	}
	s.PruneAfterLoad(ctx, images, nil)
	return workloads, err
}

// Matching says which of a repository's tags a rollout may replace.
type Matching struct {
	// Project says which repositories hold several programs. Nil means that it is read if it is needed.
	Project *project.Project
	// ExactTags keeps a rollout to exactly the names that were loaded, since manifests also name third parties' images.
	ExactTags bool

	// preloaded are loaded, but no workload is moved to them: a database must not restart with each build.
	preloaded []image.Name
}

func (m Matching) isPreloaded(report loaders.ImageReport) bool {
	return slices.Contains(m.preloaded, cmp.Or(report.Source, report.Name))
}

// rollOut points the workloads at the images and waits for their pods.
// If no rollout is asked for, it warns of the workloads that need one.
func (s *Session) rollOut(ctx context.Context, result Result, images []loaders.ImageReport) ([]event.Workload, error) {
	api, err := s.OptionalAPI()
	if api == nil || s.options.Load.DryRun {
		return nil, err
	}
	options := s.options.RolloutOptions(ctx, api, result.match)
	switch {
	case s.options.Rollout == "":
		listed, _ := result.workloads() // A user who may not list them goes without the warning.
		rollout.WarnOfOutdated(ctx, listed, images, options)
		return nil, nil
	case len(images) == 0:
		event.Warnf(ctx, "nothing is rolled out, since that is not done for the images under `preload:`")
		return nil, nil
	}
	defer event.StartStep(ctx, "", "rollout")()
	defer event.StartTask(ctx, "waiting for pods")()
	workloads, err := rollout.Run(ctx, api, images, options)
	return append([]event.Workload{}, workloads...), err
}

// RolloutOptions are for a caller that rolls out by itself.
func (o Options) RolloutOptions(ctx context.Context, api *kube.Client, match Matching) rollout.Options {
	read := sync.OnceValues(func() (*project.Project, error) {
		if match.Project != nil {
			return match.Project, nil
		}
		return project.Load(ctx, o.Project())
	})
	byTag := func(repository string) bool {
		if match.ExactTags {
			return true
		}
		found, err := read() // A load needs no project.
		return err == nil && found.HasSeveralIn(repository)
	}
	return rollout.Options{Mode: o.Rollout, Namespace: o.Scope(api), ByTag: byTag}
}

// start runs work beside its caller, and returns the function that waits for its result. That may be called often.
func start[Value any](work func() (Value, error)) (await func() (Value, error)) {
	await = sync.OnceValues(work)
	go func() { _, _ = await() }()
	return await
}
