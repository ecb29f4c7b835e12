package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/devload/devload/internal/kube"
	"github.com/devload/devload/internal/rollout"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

// site is a cluster that is being reached for a load.
type site struct {
	cluster *detect.Cluster
	loader  *loaders.Loader
	api     *kube.Client // Nil with --cluster.
}

func (a *app) reach(ctx context.Context, flags loadFlags) (*site, error) {
	cluster, err := a.findCluster(ctx)
	if err != nil {
		return nil, err
	}
	return a.reachCluster(ctx, cluster, flags)
}

// reachCluster refuses at once what a rollout would refuse after the load.
func (a *app) reachCluster(ctx context.Context, cluster *detect.Cluster, flags loadFlags) (_ *site, err error) {
	s := &site{cluster: cluster}
	if s.api, err = a.api("a rollout, or a prune that spares what is in use,"); err != nil && (flags.rollout != "" || flags.prunes) {
		return nil, err
	}
	flags.Registry.Fallback = flags.Registry.Fallback || flags.rollout == rollout.Pin
	if s.loader, err = a.connect(ctx, cluster, flags.Options); err != nil {
		return nil, err
	}
	if flags.rollout != "" {
		if err := s.loader.MayWrite(ctx); err != nil {
			s.loader.Close()
			return nil, err
		}
	}
	return s, nil
}

// scope is the namespace that -n and -A choose; empty means all.
func (a *app) scope(api *kube.Client) string {
	if a.allNamespaces {
		return ""
	}
	return cmp.Or(a.namespace, api.Namespace)
}

func (a *app) rollOut(ctx context.Context, s *site, images []loaders.ImageReport, mode rollout.Mode) ([]rollout.Result, error) {
	defer a.timed("rollout")()
	_, done := a.spin("waiting for pods")
	defer done()
	return rollout.Run(ctx, s.api, images, rollout.Options{Mode: mode, Namespace: a.scope(s.api)})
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
			for _, warning := range rollout.Pinned(workloads, report.Images) {
				a.warn("%s", warning)
			}
			return nil
		}
	}
	return func(report *loaders.Report) error {
		start := time.Now()
		results, err := a.rollOut(ctx, s, report.Images, flags.rollout)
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
