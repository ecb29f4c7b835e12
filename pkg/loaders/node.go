package loaders

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/noderuntime"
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
	ctr      *noderuntime.Ctr // Nil unless that shell leads to containerd.
	listed   []Stored         // By the last Inventories, which a prune chooses from.
	trusting sync.Mutex
	isNear   atomic.Bool // It has been proved to be on this machine, or in its engine or VM.
}

// connectEarly lets the connection open while the images do. It stops short of a
// pod, since a source that turns out to be bad must leave the cluster untouched.
func (n *node) connectEarly(ctx context.Context) {
	early := make(chan error, 1)
	n.early = early
	n.loader.connecting.Go(func() { early <- n.tryRoutes(ctx, false) })
}

// onlyPodError means that only a pod is left to try, after these failures.
type onlyPodError struct{ failures routeFailures }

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
	left, onlyPod := errors.AsType[onlyPodError](err)
	if onlyPod {
		pod := detect.Route{Via: detect.ViaPod}
		err = n.follow(ctx, pod)
		if err != nil {
			err = n.outOfRoutes(left.failures.with(pod, err))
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

func (n *node) tryRoutes(ctx context.Context, mayCreatePod bool) error {
	via := n.loader.options.Via
	var failures routeFailures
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
		if err == nil || ctx.Err() != nil || endsTheSearch(err) {
			return err
		}
		n.note(fmt.Sprintf("the route %s failed: %s", route.Via, err))
		failures = failures.with(route, err)
	}
	return n.outOfRoutes(failures)
}

func (n *node) outOfRoutes(failures routeFailures) error {
	const registryAdvice = "`devload load --via registry` needs no access to the node, but changes the image's name"
	via := n.loader.options.Via
	switch {
	case len(failures) == 0 && via != "":
		return fmt.Errorf("the route %s does not lead to this node of a %s cluster; leave --via out", via, n.loader.cluster.Type)
	case len(failures) == 0:
		return errors.New("no route leads to this node; " + registryAdvice)
	case via != "" && isElsewhere(failures[0].err):
		return fmt.Errorf("%w; leave --via out", failures.join())
	case via != "" || failures.refusal() != nil || n.loader.cluster.Context == "":
		return failures.join()
	}
	return errors.Join(failures.join(), errors.New(registryAdvice))
}

func (n *node) follow(ctx context.Context, route detect.Route) error {
	defer n.loader.step(n.Name, "connect")()
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	if n.loader.options.MayPrompt && (route.Via == detect.ViaLocal || route.Via == detect.ViaSSH) {
		watch.allow(promptPatience)
	}
	runtime, err := n.open(ctx, &route)
	if err != nil {
		return err
	}
	n.route, n.runtime = route, runtime
	if err := n.guardOpened(ctx, route); err != nil {
		n.disconnect()
		return err
	}
	return nil
}

// endsTheSearch tells the failures of a route that does lead to the node. Another route would only hide them.
func endsTheSearch(err error) bool {
	_, deadEnd := errors.AsType[deadEndError](err)
	return deadEnd || problem.CodeOf(err) == problem.NodeFailed
}

func (n *node) note(text string) { n.loader.emit(Event{Kind: Note, Node: n.Name, Text: text}) }
