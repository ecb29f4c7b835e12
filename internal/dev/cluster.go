package dev

import (
	"context"
	"time"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/dev/watch"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
)

const (
	// identityInterval is the pause between looks while no cluster answers.
	identityInterval = 2 * time.Second
	// identityTimeout is short, since the address of a deleted cluster may never answer.
	identityTimeout = 10 * time.Second
	newClusterWait  = time.Minute
)

// clusterWatch notices that the context has come to mean another cluster, which has none of the images.
// It looks whenever the kubeconfig changes, or the watches on the API server break.
type clusterWatch struct {
	target     detect.Options
	kubeconfig *watch.Files
	doubts     chan struct{}
	known      string // The identity of the present cluster. It is empty if that could not be read.
}

func newClusterWatch(watcher *watch.Watcher, target detect.Options, identity string) *clusterWatch {
	return &clusterWatch{
		target: target, known: identity, doubts: make(chan struct{}, 1),
		kubeconfig: watcher.Watch(build.Inputs{Files: kube.KubeconfigFiles(target.Kubeconfig)}),
	}
}

// doubt asks for a look. It never waits.
func (w *clusterWatch) doubt() { signal(w.doubts) }

func (w *clusterWatch) run(ctx context.Context, onRecreated func()) {
	quiet := event.Only(ctx) // The next step reports whatever matters.
	for ctx.Err() == nil {
		w.kubeconfig.Take()
		identity, err := clusterIdentity(quiet, w.target)
		switch {
		case err != nil, identity == w.known:
		case w.known == "":
			w.known = identity
		case becomesReady(quiet, w.target):
			w.known = identity
			onRecreated()
		}
		_ = sleep.For(ctx, identityInterval) // The loop ends with ctx.
		if err != nil || identity != w.known {
			continue
		}
		select {
		case <-w.doubts:
		case <-w.kubeconfig.Changed():
		case <-ctx.Done():
		}
	}
}

// clusterIdentity reads the kubeconfig anew, since a recreated cluster has other credentials and often another
// address. That is why no watch on the API server can do this job.
func clusterIdentity(ctx context.Context, target detect.Options) (string, error) {
	fresh := session.New(session.Options{Target: target})
	defer fresh.Close()
	ctx, cancel := context.WithTimeout(ctx, identityTimeout)
	defer cancel()
	return fresh.Identity(ctx)
}

func becomesReady(ctx context.Context, target detect.Options) bool {
	fresh := session.New(session.Options{Target: target, Wait: newClusterWait})
	defer fresh.Close()
	_, err := fresh.Cluster(ctx)
	return err == nil
}
