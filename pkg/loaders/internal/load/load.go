// Package load joins the two stages of a load. It chooses a stage for each image on each node,
// runs the transfer to the nodes' stores and then the registry route.
package load

import (
	"context"
	"errors"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
	"github.com/devload/devload/pkg/loaders/publish"
	"github.com/devload/devload/pkg/loaders/target"
	"github.com/devload/devload/pkg/loaders/transfer"
)

// Options are the settings of a Loader.
type Options struct {
	Access access.Options
	// Platforms replace each node's own. An image is loaded for the first of them that it has.
	Platforms []ocispec.Platform
	Pin       bool
	DryRun    bool
	Delta     bool
	Registry  publish.Registry
	Wasm      target.WasmOptions
}

// Loader loads images into one cluster. Its calls may overlap.
type Loader struct {
	// Cluster is the connections to the nodes, for what is not a load. The caller closes it.
	Cluster *access.Cluster

	options   Options
	sender    *transfer.Sender
	publisher *publish.Publisher
	turns     turns

	warnedOfLatest sync.Map // Its keys are names. dev would otherwise repeat the warning for every save.
}

// Connect checks the options and starts to reach the nodes, as access.Connect does.
func Connect(ctx context.Context, detected *detect.Cluster, shared *clients.Clients, options Options) (*Loader, error) {
	if options.Access.Via == detect.ViaRegistry && options.Pin {
		return nil, problem.Usage.Errorf(
			"what nodes pull from a registry cannot be pinned, and they can pull it again; leave --pin out")
	}
	cluster, err := access.Connect(ctx, detected, shared, options.Access)
	if err != nil {
		return nil, err
	}
	return &Loader{
		Cluster: cluster,
		options: options,
		sender: transfer.NewSender(cluster, transfer.Options{
			Pin: options.Pin, DryRun: options.DryRun, Delta: options.Delta, Wasm: options.Wasm,
		}),
		publisher: publish.NewPublisher(cluster, publish.Options{
			Registry: options.Registry, DryRun: options.DryRun, Wasm: options.Wasm,
			OnlyTargets: len(options.Platforms) > 0,
		}),
	}, nil
}

// Load puts images on the nodes. With a nil error, a pod can start from each image on every node
// whose target has succeeded. One node's failure does not stop the others.
func (l *Loader) Load(ctx context.Context, images []*image.Image) ([]Entry, error) {
	endTurn, err := l.turns.take(ctx, images)
	if err != nil {
		return nil, err
	}
	defer endTurn()

	var targets []*target.Target
	for order, each := range images {
		l.warnOfLatest(ctx, each)
		for _, node := range l.Cluster.Nodes {
			targets = append(targets, target.New(node, each, order, l.options.Platforms))
		}
	}
	direct, throughRegistry := l.chooseStages(ctx, target.Pending(targets))
	l.sender.Send(ctx, direct)
	publications := l.publisher.Publish(ctx, throughRegistry)

	entries := entriesOf(images, targets, publications)
	err = errors.Join(nodeFailures(entries), reachedNoNode(entries))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return entries, err
}

func (l *Loader) warnOfLatest(ctx context.Context, source *image.Image) {
	if source.Name.Tag() != "latest" || l.options.Access.Via == detect.ViaRegistry {
		return
	}
	if _, hasWarned := l.warnedOfLatest.LoadOrStore(source.Name, true); !hasWarned {
		event.Warnf(ctx, "pods that name %s pull it from a registry anyway, "+
			"unless they set imagePullPolicy: IfNotPresent; name %s instead", source.Name.Short(), source.Ref().Short())
	}
}

func (l *Loader) chooseStages(
	ctx context.Context, targets []*target.Target,
) (direct, throughRegistry []*target.Target) {
	via := l.options.Access.Via
	switch {
	case via == detect.ViaRegistry:
		return nil, targets
	case via != "" || !l.options.Registry.Fallback:
		return targets, nil
	}
	unreachable := l.connectTo(ctx, targets)
	fallingBack := l.groupsToFallBack(ctx, targets, unreachable)
	for _, each := range targets {
		switch {
		case fallingBack[publish.GroupOf(each)]:
			throughRegistry = append(throughRegistry, each)
		case unreachable[each.Node] != nil:
			each.Fail(unreachable[each.Node])
		default:
			direct = append(direct, each)
		}
	}
	return direct, throughRegistry
}

// connectTo waits for the targets' nodes, and returns the failures of those that are out of reach.
func (l *Loader) connectTo(ctx context.Context, targets []*target.Target) map[*access.Node]error {
	failures := make([]error, len(l.Cluster.Nodes))
	l.Cluster.EachNode(func(i int, node *access.Node) {
		if slices.ContainsFunc(targets, func(t *target.Target) bool { return t.Node == node }) {
			failures[i] = node.Connect(ctx)
		}
	})
	byNode := map[*access.Node]error{}
	for i, node := range l.Cluster.Nodes {
		byNode[node] = failures[i]
	}
	return byNode
}

// groupsToFallBack are those with a node out of reach. A whole group takes the registry, so that its pods share a name.
func (l *Loader) groupsToFallBack(
	ctx context.Context, targets []*target.Target, unreachable map[*access.Node]error,
) map[publish.Group]bool {
	groups := map[publish.Group]bool{}
	for _, node := range l.Cluster.Nodes {
		failure := unreachable[node]
		if failure == nil || problem.CodeOf(failure) == problem.NotAllowed || ctx.Err() != nil {
			continue
		}
		if _, err := l.publisher.FindRegistry(ctx); err != nil {
			break // The node's own failure says more, and the others can still be loaded.
		}
		event.Warnf(ctx, "using the registry, which changes the image's name and pins nothing, "+
			"since %s is out of reach: %s", node.Name, failure)
		for _, each := range targets {
			if each.Node == node {
				groups[publish.GroupOf(each)] = true
			}
		}
	}
	return groups
}
