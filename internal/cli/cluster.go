package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/devload/devload/internal/config"
	"github.com/devload/devload/internal/kube"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

func (a *app) findCluster(ctx context.Context) (*detect.Cluster, error) {
	defer a.timed("detect")()
	if a.wait > 0 {
		if err := a.awaitCluster(ctx, a.wait); err != nil {
			return nil, err
		}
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
		api, err := kube.Reopen(cluster.Kubeconfig, cluster.Context)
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
