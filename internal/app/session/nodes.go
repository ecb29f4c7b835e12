package session

import (
	"context"

	"github.com/devload/devload/internal/driver/clients"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// nodes is the connections to a cluster's nodes. Only this file calls the code that moves images.
type nodes struct{ loader *loaders.Loader }

func connectNodes(
	ctx context.Context, cluster *detect.Cluster, _ *clients.Clients, options loaders.Options,
) (*nodes, error) {
	loader, err := loaders.Connect(ctx, cluster, options)
	if err != nil {
		return nil, err
	}
	return &nodes{loader}, nil
}

func (n *nodes) close() { n.loader.Close() }

func (n *nodes) mayWrite(ctx context.Context) error { return n.loader.MayWrite(ctx) }

func (n *nodes) check(ctx context.Context) []loaders.Access { return n.loader.Check(ctx) }

// load may be called from several goroutines. Its report is never nil.
func (n *nodes) load(ctx context.Context, images []*image.Image) (*loaders.Report, error) {
	return n.loader.Load(ctx, images)
}

// remove deletes names, which are given by node. listed is what they were chosen from.
func (n *nodes) remove(ctx context.Context, _ []loaders.Inventory, names map[string][]string) error {
	return n.loader.Remove(ctx, names)
}

// Inventories lists what each node holds.
func (n *nodes) Inventories(ctx context.Context) []loaders.Inventory {
	return n.loader.Inventories(ctx)
}

// Examine looks at each node without changing it.
func (n *nodes) Examine(ctx context.Context, registries []string) map[string]loaders.Examination {
	return n.loader.Examine(ctx, registries)
}

func pushToRegistry(ctx context.Context, built *image.Image, registry loaders.Registry) error {
	return loaders.Push(ctx, built, registry)
}

func copyToEngine(ctx context.Context, _ *clients.Clients, built *image.Image) error {
	return loaders.ToEngine(ctx, built)
}
