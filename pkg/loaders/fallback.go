package loaders

import (
	"context"
	"slices"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders/access"
)

// chooseRoutes says which targets go straight to their nodes, and which through the registry.
func (l *Loader) chooseRoutes(ctx context.Context, targets []*target) (direct, throughRegistry []*target) {
	via := l.options.Via
	switch {
	case via == detect.ViaRegistry:
		return nil, targets
	case via != "" || !l.options.Registry.Fallback:
		return targets, nil
	}
	unreachable := l.connectTo(ctx, targets)
	fallingBack := l.audiencesToFallBack(ctx, targets, unreachable)
	for _, each := range targets {
		switch {
		case fallingBack[each.audience()]:
			throughRegistry = append(throughRegistry, each)
		case unreachable[each.node] != nil:
			each.fail(unreachable[each.node])
		default:
			direct = append(direct, each)
		}
	}
	return direct, throughRegistry
}

// connectTo waits for the targets' nodes, and returns the failure of each node that is out of reach.
func (l *Loader) connectTo(ctx context.Context, targets []*target) map[*access.Node]error {
	failures := make([]error, len(l.cluster.Nodes))
	l.cluster.EachNode(func(i int, node *access.Node) {
		if slices.ContainsFunc(targets, func(t *target) bool { return t.node == node }) {
			failures[i] = node.Connect(ctx)
		}
	})
	byNode := map[*access.Node]error{}
	for i, node := range l.cluster.Nodes {
		byNode[node] = failures[i]
	}
	return byNode
}

// audiencesToFallBack returns the audiences that have a node out of reach.
// A whole audience takes the registry, so that its pods can all use one name.
func (l *Loader) audiencesToFallBack(
	ctx context.Context, targets []*target, unreachable map[*access.Node]error,
) map[audience]bool {
	fallingBack := map[audience]bool{}
	for _, node := range l.cluster.Nodes {
		failure := unreachable[node]
		if failure == nil || problem.CodeOf(failure) == problem.NotAllowed || ctx.Err() != nil {
			continue
		}
		if _, err := l.findRegistry(ctx); err != nil {
			break // The node's own failure says more, and the others can still be loaded.
		}
		event.Warnf(ctx, "using the registry, which changes the image's name and pins nothing, "+
			"since %s is out of reach: %s", node.Name, failure)
		for _, each := range targets {
			if each.node == node {
				fallingBack[each.audience()] = true
			}
		}
	}
	return fallingBack
}
