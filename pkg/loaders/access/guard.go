package access

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
)

// guard keeps devload off a cluster that may be production. SSH and a pod lead
// anywhere, so the guard runs before either is even tried.
func (n *Node) guard(ctx context.Context, route detect.Route) error {
	leadsAnywhere := route.Via == detect.ViaSSH || route.Via == detect.ViaPod
	if !leadsAnywhere || n.cluster.isAllowed(ctx) {
		return nil
	}
	if n.cluster.options.Via != "" {
		return n.refuseUnlessNear(ctx, nil)
	}
	// With no route forced, the routes on this machine have just been tried.
	// A VM that took no stream may still answer a command.
	if n.isNearWithoutShell(ctx) {
		return nil
	}
	return n.cluster.refusal(nil)
}

// guardOpened is the guard for the other routes. They end on this machine, in its engine or
// in its VM, unless that engine or VM is itself somewhere else. Opening one writes nothing.
func (n *Node) guardOpened(ctx context.Context, route detect.Route) error {
	if n.cluster.Detected.Context == "" {
		return nil // The user chose the containers themselves, and there is no context to allow.
	}
	reason := n.whyNotLocal(ctx, route)
	if reason == nil || n.cluster.isAllowed(ctx) {
		return nil
	}
	return n.refuseUnlessNear(ctx, routeFailures{}.with(route, reason))
}

func (n *Node) refuseUnlessNear(ctx context.Context, reasons routeFailures) error {
	where, more := n.locate(ctx)
	if where == near {
		return nil
	}
	return n.cluster.refusal(append(reasons, more...))
}

// MayWrite applies the same guard to the cluster as a whole, for what is written through its API server.
func (c *Cluster) MayWrite(ctx context.Context) error {
	if c.isAllowed(ctx) {
		return nil
	}
	// Nodes that the options leave out count too: what is written through the API server reaches them too.
	nodes := slices.Clone(c.Nodes)
	for _, each := range c.Detected.Nodes {
		isChosen := slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.Name == each.Name })
		if !isChosen && !each.NotReady {
			nodes = append(nodes, newNode(c, each))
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
		return cmp.Or(context.Cause(ctx), c.refusal(reasons[far]))
	case !slices.Contains(places, near):
		return cmp.Or(context.Cause(ctx), c.refusal(slices.Concat(reasons...)))
	}
	return nil
}

// isAllowed asks Options.Allowed once, and again only if that was cancelled.
func (c *Cluster) isAllowed(ctx context.Context) bool {
	c.allowance.Lock()
	defer c.allowance.Unlock()
	if !c.allowance.isKnown && c.options.Allowed != nil {
		c.allowance.isGiven = c.options.Allowed(ctx, c.Detected)
		c.allowance.isKnown = c.allowance.isGiven || ctx.Err() == nil
	}
	return c.allowance.isGiven
}

func (c *Cluster) refusal(reasons routeFailures) error {
	refusal := problem.NotAllowed.Errorf("the cluster of context %q is not on this machine, so it may be production; "+
		"if it is for development, run `devload allow` with --context %[1]s, "+
		"or pass --allow-context %[1]s", c.Detected.Context)
	return refusedError{refusal: refusal, reasons: reasons}
}
