package session

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Result is what was built and loaded.
type Result struct {
	Builds []Build // In the project's order. A load alone has none.
	// Report lists the images. It tells of nodes only if Loaded is set.
	Report   *loaders.Report
	Loaded   bool
	LoadTook time.Duration
	// NothingToLoad tells that this machine has none of the images that manifests name.
	NothingToLoad bool
}

// deliver is the pipeline of every command that loads: put the images on the nodes, move the workloads, and prune.
// The session must be connected.
func (s *Session) deliver(ctx context.Context, match Matching, load func() (Result, error)) (Result, error) {
	api, err := s.optionalAPI()
	if err != nil {
		return Result{}, err
	}
	hasWorkloads := api != nil && !s.options.Load.DryRun
	// Without a rollout, the workloads are listed during the load, to warn of those that need one.
	listing, stopListing := context.WithCancel(ctx)
	workloads := start(func() (kube.Contents, error) {
		if !hasWorkloads || s.options.Rollout != "" {
			return kube.Contents{}, nil
		}
		return api.Contents(listing, s.options.Scope(api))
	})
	defer workloads.join()
	defer stopListing()

	result, err := load()
	if err != nil {
		return result, err
	}
	images := slices.DeleteFunc(slices.Clone(result.Report.Images), match.isPreloaded)
	switch {
	case !hasWorkloads:
	case len(images) == 0:
		s.warnOfNoRollout()
	case s.options.Rollout == "":
		listed, _ := workloads.result() // A user who may not list them goes without the warning.
		for _, warning := range rollout.Outdated(listed, images, s.RolloutOptions(ctx, api, match)) {
			s.warn("%s", warning)
		}
	default:
		var results []rollout.Result
		results, err = s.rollOut(ctx, api, images, match)
		s.observer.OnRollout(results)
	}
	s.PruneAfterLoad(ctx, images, nil)
	return result, err
}

// Matching says which of a repository's tags a rollout may replace.
type Matching struct {
	// Project tells which repositories hold several programs. Nil means that it is read if it is needed.
	Project *project.Project
	// ExactTags keeps a rollout to the very names that were loaded, since manifests also name third parties' images.
	ExactTags bool

	// preloaded are loaded, but no workload is moved to them: a database must not restart with each build.
	preloaded []image.Name
}

func (m Matching) isPreloaded(report loaders.ImageReport) bool {
	return slices.Contains(m.preloaded, cmp.Or(report.Source, report.Name))
}

// rollOut points the workloads at the images, and waits for their pods.
func (s *Session) rollOut(
	ctx context.Context, api *kube.Client, images []loaders.ImageReport, match Matching,
) ([]rollout.Result, error) {
	defer s.startStep("rollout")()
	defer s.observer.OnWait("waiting for pods")()
	return rollout.Run(ctx, api, images, s.RolloutOptions(ctx, api, match))
}

// RolloutOptions are for a caller that rolls out by itself.
func (s *Session) RolloutOptions(ctx context.Context, api *kube.Client, match Matching) rollout.Options {
	read := sync.OnceValues(func() (*project.Project, error) {
		if match.Project != nil {
			return match.Project, nil
		}
		return project.Load(ctx, s.options.Project())
	})
	byTag := func(repository string) bool {
		if match.ExactTags {
			return true
		}
		found, err := read() // A load needs no project.
		return err == nil && found.HasSeveralIn(repository)
	}
	return rollout.Options{Mode: s.options.Rollout, Namespace: s.options.Scope(api), ByTag: byTag, Observer: s.observer}
}

// task is work that runs beside its caller, who must wait for it before returning.
type task[Value any] struct {
	running sync.WaitGroup
	value   Value
	err     error
}

func start[Value any](work func() (Value, error)) *task[Value] {
	t := &task[Value]{}
	t.running.Go(func() { t.value, t.err = work() })
	return t
}

func (t *task[Value]) join() { t.running.Wait() }

func (t *task[Value]) result() (Value, error) {
	t.join()
	return t.value, t.err
}
