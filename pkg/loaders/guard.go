package loaders

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/pkg/detect"
)

// guard keeps devload off a cluster that may be production. The other routes
// end on this machine, in its engine or in its VM; SSH and a pod lead anywhere.
func (n *node) guard(ctx context.Context, route detect.Route) error {
	if route.Via != detect.ViaSSH && route.Via != detect.ViaPod || n.loader.isAllowed(ctx) {
		return nil
	}
	// With no route forced, the near ones have just been tried.
	if n.isThisMachine() || n.loader.options.Via != "" && n.locate(ctx) == near {
		return nil
	}
	return n.loader.refusal()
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
	var asking sync.WaitGroup
	for i, n := range nodes {
		asking.Go(func() { places[i] = n.locate(ctx) })
	}
	asking.Wait()
	if slices.Contains(places, farAway) || !slices.Contains(places, near) {
		return cmp.Or(context.Cause(ctx), l.refusal())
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

func (l *Loader) refusal() error {
	return problem.NotAllowed.Errorf(
		"the cluster of context %q is not on this machine, so it may be production; if it is for development, run `devload allow`, or pass --allow-context %[1]s",
		l.cluster.Context)
}

// place is where a node is, as far as that can be proved.
type place int

const (
	farAway place = iota
	near          // This machine, or in its engine or its VM.
	stopped       // Its container here does not run, so it proves nothing either way.
)

func (n *node) locate(ctx context.Context) place {
	if n.isThisMachine() {
		return near
	}
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	for _, route := range n.Routes {
		switch {
		case route.OnRequest:
		case route.Via == detect.ViaEngine:
			if _, err := n.openSharedEngine(ctx); err == nil {
				return near
			}
		case route.Via == detect.ViaExec, route.Via == detect.ViaVM:
			opened, err := n.openShell(ctx, &route)
			if err == nil {
				opened.Close()
				return near
			}
			if problem.CodeOf(err) == problem.NodeFailed {
				return stopped
			}
		}
	}
	return farAway
}
