package loaders

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/devload/devload/internal/noderuntime"
	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/pkg/detect"
)

// node is a detected node and, once a route has been proved, its runtime.
type node struct {
	detect.Node
	loader *Loader

	early    chan error // The outcome of connectEarly, until connect has taken it.
	route    detect.Route
	runtime  noderuntime.Runtime
	shell    *shell           // Nil on a route that needs none.
	ctr      *noderuntime.Ctr // Nil unless that shell drives containerd.
	trusting sync.Mutex
}

// connectEarly lets the connection open while the images do. It stops short of a
// pod, since a source that turns out to be bad must leave the cluster untouched.
func (n *node) connectEarly(ctx context.Context) {
	early := make(chan error, 1)
	n.early = early
	n.loader.connecting.Go(func() { early <- n.tryRoutes(ctx, false) })
}

// onlyPodError means that only a pod is left to try, after these failures.
type onlyPodError struct{ failures []error }

func (onlyPodError) Error() string { return "only a pod can reach it" }

func (n *node) awaitEarly(ctx context.Context) error {
	if n.early == nil {
		return nil
	}
	select {
	case err := <-n.early:
		n.early = nil
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (n *node) connect(ctx context.Context) error {
	err := n.awaitEarly(ctx)
	if left, ok := errors.AsType[onlyPodError](err); ok {
		if err = n.follow(ctx, detect.Route{Via: detect.ViaPod}); err != nil {
			err = n.outOfRoutes(append(left.failures, err))
		}
	}
	if err != nil || n.runtime != nil {
		return err
	}
	return n.tryRoutes(ctx, true)
}

func (n *node) disconnect() {
	if n.runtime != nil {
		n.runtime.Close()
	}
	if n.shell != nil {
		n.shell.Close()
	}
	n.runtime, n.shell, n.ctr = nil, nil, nil
}

// deadEndError is the failure of a route that does lead to the node. Another would only hide it.
type deadEndError struct{ error }

func (d deadEndError) Unwrap() error { return d.error }

// errElsewhere is the failure of a route that was a long shot, and is worth a mention only if it was asked for.
var errElsewhere = errors.New("the route leads elsewhere")

func (n *node) tryRoutes(ctx context.Context, mayCreatePod bool) error {
	via := n.loader.options.Via
	var failures []error
	for _, route := range n.Routes {
		if route.Via != via && (via != "" || route.OnRequest && !n.sshIsSetUp(route)) {
			continue
		}
		err := n.guard(ctx, route)
		if err == nil && route.Via == detect.ViaPod && !mayCreatePod {
			return onlyPodError{failures}
		}
		if err == nil {
			err = n.follow(ctx, route)
		}
		if _, final := errors.AsType[deadEndError](err); err == nil || final || ctx.Err() != nil || problem.CodeOf(err) == problem.NodeFailed {
			return err
		}
		repeated := slices.ContainsFunc(failures, func(earlier error) bool { return earlier.Error() == err.Error() })
		if !repeated && (via != "" || !errors.Is(err, errElsewhere)) {
			failures = append(failures, err)
		}
	}
	return n.outOfRoutes(failures)
}

func (n *node) outOfRoutes(failures []error) error {
	switch via := n.loader.options.Via; {
	case len(failures) > 0 && via == "" && problem.CodeOf(failures[len(failures)-1]) != problem.NotAllowed && n.loader.cluster.Context != "":
		return errors.Join(append(failures, errors.New("--via registry needs no access to the node, but changes the image's name"))...)
	case len(failures) > 0:
		return errors.Join(failures...)
	case via != "":
		return fmt.Errorf("the route %s does not lead to this node of a %s cluster; leave --via out", via, n.loader.cluster.Type)
	}
	return errors.New("no route leads to this node; --via registry needs none, but changes the image's name")
}

func (n *node) follow(ctx context.Context, route detect.Route) error {
	defer n.loader.step(n.Name, "connect")()
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	if n.loader.options.MayPrompt && (route.Via == detect.ViaLocal || route.Via == detect.ViaSSH) {
		watch.allow(promptPatience)
	}
	runtime, err := n.open(ctx, &route)
	if err == nil {
		n.route, n.runtime = route, runtime
	}
	return err
}
