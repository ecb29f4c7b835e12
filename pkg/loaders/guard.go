package loaders

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
)

// guard keeps devload off a cluster that may be production. SSH and a pod lead
// anywhere, so it is asked before either is even tried.
func (n *node) guard(ctx context.Context, route detect.Route) error {
	if route.Via != detect.ViaSSH && route.Via != detect.ViaPod || n.loader.isAllowed(ctx) {
		return nil
	}
	if n.loader.options.Via != "" {
		return n.refuseUnlessNear(ctx, nil)
	}
	// With no route forced, the near ones have just been tried. A VM that took no stream may still answer a command.
	if n.isNearWithoutShell(ctx) {
		return nil
	}
	return n.loader.refusal(nil)
}

// guardOpened is the guard for the other routes. They end on this machine, in its engine or
// in its VM, unless that engine or VM is itself somewhere else. Opening one writes nothing.
func (n *node) guardOpened(ctx context.Context, route detect.Route) error {
	if n.loader.cluster.Context == "" {
		return nil // The user chose the containers themselves, and there is no context to allow.
	}
	reason := n.whyNotLocal(ctx, route)
	if reason == nil || n.loader.isAllowed(ctx) {
		return nil
	}
	return n.refuseUnlessNear(ctx, routeFailures{}.with(route, reason))
}

func (n *node) refuseUnlessNear(ctx context.Context, reasons routeFailures) error {
	where, more := n.locate(ctx)
	if where == near {
		return nil
	}
	return n.loader.refusal(append(reasons, more...))
}

// MayWrite applies the same guard to the cluster as a whole, for what is written through its API server.
func (l *Loader) MayWrite(ctx context.Context) error {
	if l.isAllowed(ctx) {
		return nil
	}
	// Nodes that the options leave out count too: what is written reaches them all the same.
	nodes := slices.Clone(l.nodes)
	for _, each := range l.cluster.Nodes {
		if !each.NotReady && !slices.ContainsFunc(l.nodes, func(n *node) bool { return n.Name == each.Name }) {
			nodes = append(nodes, &node{Node: each, loader: l})
		}
	}
	places := make([]place, len(nodes))
	reasons := make([]routeFailures, len(nodes))
	var asking sync.WaitGroup
	for i, n := range nodes {
		asking.Go(func() { places[i], reasons[i] = n.locate(ctx) })
	}
	asking.Wait()
	far := slices.Index(places, farAway)
	switch {
	case far >= 0:
		return cmp.Or(context.Cause(ctx), l.refusal(reasons[far]))
	case !slices.Contains(places, near):
		return cmp.Or(context.Cause(ctx), l.refusal(slices.Concat(reasons...)))
	}
	return nil
}

func (l *Loader) isAllowed(ctx context.Context) bool {
	l.allowing.Lock()
	defer l.allowing.Unlock()
	if !l.asked && l.options.Allowed != nil {
		l.allowed = l.options.Allowed(ctx, l.cluster)
		l.asked = l.allowed || ctx.Err() == nil
	}
	return l.allowed
}

func (l *Loader) refusal(reasons routeFailures) error {
	return refusedError{reasons: reasons, refusal: problem.NotAllowed.Errorf(
		"the cluster of context %q is not on this machine, so it may be production; if it is for development, run `devload allow`, or pass --allow-context %[1]s",
		l.cluster.Context)}
}
