package access

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders/internal/watchdog"
)

// Node is a detected node and, once a route has been proved, the connections to it.
type Node struct {
	detect.Node
	cluster *Cluster

	// searching is held while the routes are tried. It is a channel, so that a wait for it can be cancelled.
	searching chan struct{}
	// earlyFailure is connectEarly's error, until the first caller has taken it.
	earlyFailure error
	pool         atomic.Pointer[pool] // Nil until a route has been proved.

	isNear  atomic.Bool // It has been proved to be on this machine, or in its engine or VM.
	editing sync.Mutex  // Held by EditFiles.

	verification atomic.Pointer[kubelet.PullVerification] // Nil until the kubelet has been asked.
}

func newNode(cluster *Cluster, detected detect.Node) *Node {
	return &Node{Node: detected, cluster: cluster, searching: make(chan struct{}, 1)}
}

// Detailf says under -v what is happening on this node.
func (n *Node) Detailf(ctx context.Context, format string, args ...any) {
	event.Emit(ctx, event.Event{Kind: event.Detail, Node: n.Name, Text: fmt.Sprintf(format, args...)})
}

// Watch starts a watchdog for a step on this node.
func (n *Node) Watch(ctx context.Context) (context.Context, *watchdog.Watchdog) {
	return n.cluster.watchdogs.Watch(ctx)
}

func (n *Node) announcePrompt(ctx context.Context) {
	event.Emit(ctx, event.Event{Kind: event.Prompt, Node: n.Name})
}

// podPolicy says whether a search for a route may create a pod.
type podPolicy bool

const (
	withoutPod podPolicy = false
	withPod    podPolicy = true
)

// connectEarly lets the connection open while the images do. It stops short of a
// pod, since a source that turns out to be bad must leave the cluster untouched.
func (n *Node) connectEarly(ctx context.Context) {
	n.searching <- struct{}{}
	n.cluster.connecting.Go(func() {
		defer func() { <-n.searching }()
		n.earlyFailure = n.tryRoutes(ctx, withoutPod)
	})
}

// Connect returns once a route to the node has been proved. After a failure, the next call tries again.
func (n *Node) Connect(ctx context.Context) error { return n.connect(ctx, withPod) }

// IsConnected reports whether a route to the node has been proved.
func (n *Node) IsConnected() bool { return n.pool.Load() != nil }

func (n *Node) connect(ctx context.Context, pods podPolicy) error {
	select {
	case n.searching <- struct{}{}:
		defer func() { <-n.searching }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if n.IsConnected() {
		return nil
	}
	early := n.earlyFailure
	n.earlyFailure = nil
	left, needsPod := errors.AsType[onlyPodError](early)
	switch {
	case early == nil:
		return n.tryRoutes(ctx, pods)
	case needsPod && pods == withPod:
		return n.tryPod(ctx, left.failures)
	}
	return early
}

// tryRoutes takes the first route that leads to the node.
func (n *Node) tryRoutes(ctx context.Context, pods podPolicy) error {
	var failures routeFailures
	for _, route := range n.Routes {
		if !n.mayTake(route) {
			continue
		}
		err := n.guard(ctx, route)
		if err == nil && route.Via == detect.ViaPod && pods == withoutPod {
			return onlyPodError{failures}
		}
		if err == nil {
			err = n.take(ctx, route)
		}
		if err == nil || ctx.Err() != nil || endsTheSearch(err) {
			return err
		}
		n.Detailf(ctx, "the route %s failed: %s", route.Via, err)
		failures = failures.with(route, err)
	}
	return n.outOfRoutes(failures)
}

func (n *Node) mayTake(route detect.Route) bool {
	if forced := n.cluster.options.Via; forced != "" {
		return route.Via == forced
	}
	return !route.OnRequest || n.sshIsSetUp(route)
}

// tryPod goes on with a search that stopped short of a pod. The guard has passed that route already.
func (n *Node) tryPod(ctx context.Context, earlier routeFailures) error {
	route := detect.Route{Via: detect.ViaPod}
	if err := n.take(ctx, route); err != nil {
		return n.outOfRoutes(earlier.with(route, err))
	}
	return nil
}

func (n *Node) outOfRoutes(failures routeFailures) error {
	const registryAdvice = "`devload load --via registry` needs no access to the node, but changes the image's name"
	forced, cluster := n.cluster.options.Via, n.cluster.Detected
	switch {
	case len(failures) == 0 && forced != "":
		return fmt.Errorf("the route %s does not lead to this node of a %s cluster; leave --via out",
			forced, cluster.Type)
	case len(failures) == 0:
		return errors.New("no route leads to this node; " + registryAdvice)
	case forced != "" && isElsewhere(failures[0].err):
		return fmt.Errorf("%w; leave --via out", failures.join())
	case forced != "" || failures.refusal() != nil || cluster.Context == "":
		return failures.join()
	}
	return errors.Join(failures.join(), errors.New(registryAdvice))
}

// take makes a route the node's own, if a connection opens by it.
func (n *Node) take(ctx context.Context, route detect.Route) error {
	conn, err := n.dial(ctx, route)
	if err != nil {
		return err
	}
	n.pool.Store(newPool(route, conn))
	return nil
}

// promptTimeout is for a person who has to find a password.
const promptTimeout = 5 * time.Minute

// mayPromptToDial is true only for a node's first connection.
// A load that would need another connection waits for a free one.
func (n *Node) mayPromptToDial() bool { return n.cluster.options.MayPrompt && !n.IsConnected() }

// dial opens one connection, which has proved its node and passed the guard.
func (n *Node) dial(ctx context.Context, route detect.Route) (*Conn, error) {
	defer event.StartStep(ctx, n.Name, "connect")()
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	if n.mayPromptToDial() && (route.Via == detect.ViaLocal || route.Via == detect.ViaSSH) {
		watch.Restart(promptTimeout)
	}
	conn, err := n.open(ctx, &route)
	if err != nil {
		return nil, err
	}
	conn.route = route
	if err := n.guardOpened(ctx, route); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}
