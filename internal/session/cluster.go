package session

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/session/userconfig"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
)

const (
	// lastTryGrace is how long a try that began within the wait may go on after it.
	lastTryGrace = 5 * time.Second
	tryInterval  = 500 * time.Millisecond
)

var errNoAnswerInTime = fmt.Errorf("no usable answer: %w", context.DeadlineExceeded)

// Cluster detects the cluster, once.
func (s *Session) Cluster(ctx context.Context) (*detect.Cluster, error) {
	if s.cluster != nil {
		return s.cluster, nil
	}
	defer event.StartStep(ctx, "", "detect")()
	find := s.detect
	if s.options.Wait > 0 {
		find = s.awaitCluster
	}
	cluster, err := find(ctx)
	if err != nil {
		return nil, err
	}
	s.cluster = cluster
	return cluster, nil
}

// detect reads the kubeconfig anew, since whatever creates a cluster also writes that file.
// The client of the try that succeeds then serves the whole session.
func (s *Session) detect(ctx context.Context) (*detect.Cluster, error) {
	s.clients = s.engines.WithContext(s.options.Target.Context)
	options := s.options.Target
	options.Clients = s.clients
	return detect.Detect(ctx, options)
}

// awaitCluster waits until the kubeconfig has the context, the API server answers, and every node is Ready.
func (s *Session) awaitCluster(ctx context.Context) (*detect.Cluster, error) {
	deadline := time.Now().Add(s.options.Wait)
	// A request's own timeout may be longer than a short wait, so it is cut off soon after the deadline.
	asking, cancel := context.WithDeadlineCause(ctx, deadline.Add(lastTryGrace), errNoAnswerInTime)
	defer cancel()
	for {
		cluster, err := s.readyCluster(asking)
		if err == nil || problem.CodeOf(err) == problem.Usage {
			return cluster, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("after waiting %s: %w", s.options.Wait, err)
		}
		if err := sleep.For(ctx, tryInterval); err != nil {
			return nil, err
		}
	}
}

func (s *Session) readyCluster(ctx context.Context) (*detect.Cluster, error) {
	cluster, err := s.detect(ctx)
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

// ClusterWithAPI is Cluster for work that needs the API server. purpose starts the message if there is none.
func (s *Session) ClusterWithAPI(ctx context.Context, purpose string) (*detect.Cluster, error) {
	if err := s.needAPI(purpose); err != nil {
		return nil, err
	}
	return s.Cluster(ctx)
}

// WritableAPI connects, and returns the API client once the guard has allowed writes to its cluster.
func (s *Session) WritableAPI(ctx context.Context, purpose string) (*kube.Client, error) {
	if err := s.needAPI(purpose); err != nil {
		return nil, err
	}
	if err := s.Connect(ctx); err != nil {
		return nil, err
	}
	if err := s.loader.MayWrite(ctx); err != nil {
		return nil, err
	}
	return s.clients.API()
}

// Identity distinguishes this cluster from any other, also from an earlier one of the same name.
func (s *Session) Identity(ctx context.Context) (string, error) {
	api, err := s.API("a cluster's identity")
	if err != nil {
		return "", err
	}
	return api.Identity(ctx)
}

// SetAllowed records whether devload may write to the cluster, and returns the entry and the file that holds it.
func (s *Session) SetAllowed(ctx context.Context, allowed bool) (entry userconfig.Allowance, path string, err error) {
	api, err := s.API("allow")
	if err != nil {
		return entry, "", err
	}
	identity, err := api.Identity(ctx)
	if err != nil {
		return entry, "", problem.ClusterUnreachable.Default(err)
	}
	entry = userconfig.Allowance{Identity: identity, Context: api.Context, Server: api.Server()}
	path, err = userconfig.SetAllowed(entry, allowed)
	return entry, path, err
}

// isAllowed answers the guard, for a cluster that is not on this machine.
func (s *Session) isAllowed(ctx context.Context, cluster *detect.Cluster, user userconfig.User) bool {
	if slices.Contains(s.options.AllowedContexts, cluster.Context) {
		return true
	}
	if len(user.Allow) == 0 || !s.hasAPI() {
		return false
	}
	identity, err := s.Identity(ctx)
	if err != nil && ctx.Err() == nil {
		event.Warnf(ctx, "cannot tell whether you have allowed this cluster: %s", err)
	}
	return err == nil && user.Allows(identity)
}
