package dev

import (
	"context"
	"time"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
)

const (
	identityInterval = 2 * time.Second
	// identityTimeout is short, since the address of a deleted cluster may never answer.
	identityTimeout = 10 * time.Second
	newClusterWait  = time.Minute
)

// watchCluster calls onRecreated when the context has come to mean another cluster, which has none of the images.
// known is the identity of the present cluster, or empty if that could not be read.
func watchCluster(ctx context.Context, target detect.Options, known string, onRecreated func()) {
	ctx = event.Only(ctx) // The next round reports whatever matters.
	for ctx.Err() == nil {
		identity, err := clusterIdentity(ctx, target)
		switch {
		case err != nil, identity == known:
		case known == "":
			known = identity
		case becomesReady(ctx, target):
			known = identity
			onRecreated()
		}
		_ = sleep.For(ctx, identityInterval) // The loop ends with ctx.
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
