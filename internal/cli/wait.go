package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/pkg/detect"
)

const (
	defaultWait = 5 * time.Minute
	// lastTryGrace is how long a try that began within --wait may go on after it.
	lastTryGrace = 5 * time.Second
)

var errNoAnswerInTime = fmt.Errorf("no usable answer: %w", context.DeadlineExceeded)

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
func (a *app) awaitCluster(ctx context.Context, limit time.Duration) (*detect.Cluster, error) {
	deadline := time.Now().Add(limit)
	// A request has more patience than a short limit allows, so it is cut off soon after that.
	asking, cancel := context.WithDeadlineCause(ctx, deadline.Add(lastTryGrace), errNoAnswerInTime)
	defer cancel()
	for {
		cluster, err := a.readyCluster(asking)
		if err == nil || problem.CodeOf(err) == problem.Usage {
			return cluster, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("after waiting %s: %w", limit, err)
		}
		if err := sleep.For(ctx, 500*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (a *app) readyCluster(ctx context.Context) (*detect.Cluster, error) {
	cluster, err := detect.Detect(ctx, a.target)
	if err != nil {
		return nil, err
	}
	for _, node := range cluster.Nodes {
		if node.NotReady {
			return nil, problem.ClusterUnreachable.Errorf(
				"node %s is not Ready; see `kubectl describe node %[1]s`", node.Name)
		}
	}
	return cluster, nil
}
