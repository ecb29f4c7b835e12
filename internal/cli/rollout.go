package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/internal/app/rollout"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/loaders"
)

// scope is the namespace that -n and -A choose; empty means all.
func (a *app) scope(api *kube.Client) string {
	if a.allNamespaces {
		return ""
	}
	return cmp.Or(a.namespace, api.Namespace)
}

func (a *app) rolloutOptions(s *site, flags loadFlags) rollout.Options {
	project := sync.OnceValues(func() (*project.Project, error) { return project.Load(a.file) })
	return rollout.Options{Mode: flags.rollout, Namespace: a.scope(s.api), ByTag: func(repository string) bool {
		if flags.exactTags {
			return true
		}
		found, err := project() // A load needs none.
		return err == nil && found.HasSeveralIn(repository)
	}}
}

func (a *app) rollOut(ctx context.Context, s *site, images []loaders.ImageReport, flags loadFlags) ([]rollout.Result, error) {
	defer a.timed("rollout")()
	_, done := a.spin("waiting for pods")
	defer done()
	return rollout.Run(ctx, s.api, images, a.rolloutOptions(s, flags))
}

// afterLoad returns what follows a load that succeeded.
func (a *app) afterLoad(ctx context.Context, s *site, flags loadFlags) func(*loaders.Report) error {
	moveWorkloads := a.workloadStep(ctx, s, flags)
	return func(report *loaders.Report) error {
		defer a.pruneAfterLoad(ctx, s, flags, report.Images)
		return moveWorkloads(report)
	}
}

// workloadStep returns the rollout, or a warning of workloads that need one. It starts to list those meanwhile.
func (a *app) workloadStep(ctx context.Context, s *site, flags loadFlags) func(*loaders.Report) error {
	switch {
	case s.api == nil || flags.DryRun:
		return func(*loaders.Report) error { return nil }
	case flags.rollout == "":
		listed := background(func() ([]kube.Workload, error) { return s.api.Workloads(ctx, a.scope(s.api)) })
		return func(report *loaders.Report) error {
			workloads, _ := listed() // A user who may not list them goes without the warning.
			for _, warning := range rollout.Pinned(workloads, report.Images, a.rolloutOptions(s, flags)) {
				a.warn("%s", warning)
			}
			return nil
		}
	}
	return func(report *loaders.Report) error {
		start := time.Now()
		results, err := a.rollOut(ctx, s, report.Images, flags)
		a.extra = map[string][]rollout.Result{"rollout": append([]rollout.Result{}, results...)}
		a.result(func(to io.Writer) {
			for _, result := range results {
				switch {
				case result.Ready && result.Changed:
					fmt.Fprintf(to, "%s is ready after %s\n", result.Workload, formatDuration(time.Since(start)))
				case result.Ready:
					fmt.Fprintf(to, "%s runs this image already\n", result.Workload)
				}
			}
		})
		return err
	}
}
