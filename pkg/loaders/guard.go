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
	if n.isThisMachine() || n.loader.options.Via != "" && n.isNear(ctx) {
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
	near := make([]bool, len(nodes))
	var asking sync.WaitGroup
	for i, n := range nodes {
		asking.Go(func() { near[i] = n.isNear(ctx) })
	}
	asking.Wait()
	if slices.Contains(near, false) {
		return cmp.Or(context.Cause(ctx), l.refusal())
	}
	return nil
}

func (l *Loader) isAllowed(ctx context.Context) bool {
	l.allowing.Do(func() { l.allowed = l.options.Allowed != nil && l.options.Allowed(ctx, l.cluster) })
	return l.allowed
}

func (l *Loader) refusal() error {
	return problem.NotAllowed.Errorf(
		"the cluster of context %q is not on this machine, so it may be production; if it is for development, run `devload allow`, or pass --allow-context %[1]s",
		l.cluster.Context)
}

// isNear reports whether the node is proved to be this machine, or in its engine or its VM.
func (n *node) isNear(ctx context.Context) bool {
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	return n.isThisMachine() || slices.ContainsFunc(n.Routes, func(route detect.Route) bool {
		switch {
		case route.OnRequest:
		case route.Via == detect.ViaEngine:
			_, err := n.openSharedEngine(ctx)
			return err == nil
		case route.Via == detect.ViaExec, route.Via == detect.ViaVM:
			if opened, err := n.openShell(ctx, &route); err == nil {
				opened.Close()
				return true
			}
		}
		return false
	})
}
