package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/devload/devload/internal/app/config"
	"github.com/devload/devload/internal/app/rollout"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

func (a *app) findCluster(ctx context.Context) (*detect.Cluster, error) {
	defer a.timed("detect")()
	if a.wait > 0 {
		return a.awaitCluster(ctx, a.wait)
	}
	return detect.Detect(ctx, a.target)
}

// timed returns the function that prints, with -v, how long a step took.
func (a *app) timed(step string) (end func()) {
	start := time.Now()
	return func() { a.showEvent(loaders.Event{Kind: loaders.Step, Text: step, Took: time.Since(start)}) }
}

// connect adds to a command's own options those of the global flags and the user's configuration.
func (a *app) connect(ctx context.Context, cluster *detect.Cluster, options loaders.Options) (*loaders.Loader, error) {
	user, err := config.LoadUser()
	if err != nil {
		return nil, err
	}
	options.OnEvent, options.Namespace, options.MayPrompt = a.showEvent, a.namespace, isTerminal(a.streams.Err)
	options.SSH = loaders.SSH{User: cmp.Or(a.sshUser, user.SSH.User), Targets: user.SSH.Targets}
	options.Allowed = func(ctx context.Context, cluster *detect.Cluster) bool {
		if named := slices.Contains(a.allowedContexts, cluster.Context); named || len(user.Allow) == 0 {
			return named
		}
		api, err := kube.Open(cluster.Kubeconfig, cluster.Context)
		if err != nil {
			return false
		}
		identity, err := api.Identity(ctx)
		if err != nil && ctx.Err() == nil {
			a.warn("cannot tell whether you have allowed this cluster: %s", err)
		}
		return err == nil && user.Allows(identity)
	}
	return loaders.Connect(ctx, cluster, options)
}

func (a *app) findAndConnect(ctx context.Context, options loaders.Options) (*loaders.Loader, error) {
	cluster, err := a.findCluster(ctx)
	if err != nil {
		return nil, err
	}
	return a.connect(ctx, cluster, options)
}

// api is the API server of the chosen context, for what the nodes alone cannot do.
func (a *app) api(what string) (*kube.Client, error) {
	if a.target.Cluster != "" {
		return nil, problem.Usage.Errorf("%s needs the API server, which --cluster does without; use --context", what)
	}
	return kube.Open(a.target.Kubeconfig, a.target.Context)
}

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
