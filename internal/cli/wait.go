package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/sleep"
	"github.com/devload/devload/pkg/detect"
)

const defaultWait = 5 * time.Minute

// joinWait lets --wait take its value as the next word, as kind's does, though the value is optional.
func joinWait(args []string) []string {
	at := slices.Index(args, "--wait")
	if at < 0 || at+1 == len(args) {
		return args
	}
	if _, err := time.ParseDuration(args[at+1]); err != nil {
		return args
	}
	return slices.Concat(args[:at], []string{"--wait=" + args[at+1]}, args[at+2:])
}

// awaitCluster waits until the kubeconfig has the context, the API server answers, and every node is Ready.
func (a *app) awaitCluster(ctx context.Context, limit time.Duration) error {
	for deadline := time.Now().Add(limit); ; {
		cluster, err := detect.Detect(ctx, a.target)
		if err == nil {
			at := slices.IndexFunc(cluster.Nodes, func(node detect.Node) bool { return node.NotReady })
			if at < 0 {
				return nil
			}
			err = problem.ClusterUnreachable.Errorf("node %s is not Ready; see `kubectl describe node %[1]s`", cluster.Nodes[at].Name)
		}
		if problem.CodeOf(err) == problem.Usage {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after waiting %s: %w", limit, err)
		}
		if err := sleep.For(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}
