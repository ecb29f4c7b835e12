// Package nodestate reads and removes what the nodes hold, for `devload images`, `devload prune` and the doctor.
package nodestate

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

// Inventory is the names on one node, or why they cannot be listed.
type Inventory struct {
	Node    string
	Runtime detect.Runtime
	Images  []store.Record
	Err     error
	// IsUsersEngine is true if the node runs its pods in the user's own engine, whose tags are the user's.
	IsUsersEngine bool
}

// Inventories lists what each node holds.
func Inventories(ctx context.Context, c *access.Cluster) []Inventory {
	all := make([]Inventory, len(c.Nodes))
	c.EachNode(func(i int, n *access.Node) {
		images, err := list(ctx, n)
		all[i] = Inventory{Node: n.Name, Runtime: n.Runtime, Images: images, Err: err, IsUsersEngine: n.UsesOwnEngine()}
	})
	return all
}

// Remove calls loaders.Remove for all nodes at once. names are by node, and were chosen from the listed inventories.
func Remove(
	ctx context.Context, c *access.Cluster, listed []Inventory, names map[string][]string, yield <-chan struct{},
) error {
	records := map[string][]store.Record{}
	for _, each := range listed {
		records[each.Node] = each.Images
	}
	failures := make([]error, len(c.Nodes))
	c.EachNode(func(i int, n *access.Node) {
		if err := loaders.Remove(ctx, n, records[n.Name], names[n.Name], yield); err != nil {
			failures[i] = fmt.Errorf("on %s: %w", n.Name, err)
		}
	})
	return problem.NodeFailed.Default(errors.Join(failures...))
}

// Holdings measures, by node, what these names hold. It leaves out the nodes that cannot say.
func Holdings(ctx context.Context, c *access.Cluster, names map[string][]string) map[string]store.Holdings {
	var mu sync.Mutex
	all := map[string]store.Holdings{}
	c.EachNode(func(_ int, n *access.Node) {
		holdings, err := measure(ctx, n, names[n.Name])
		if err != nil {
			n.Detailf(ctx, "the freed space is unknown: %s", err)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		all[n.Name] = holdings
	})
	return all
}

func measure(ctx context.Context, n *access.Node, names []string) (store.Holdings, error) {
	if len(names) == 0 {
		return store.Holdings{}, nil
	}
	conn, err := n.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	measurer, canMeasure := conn.Store().(store.Measurer)
	if !canMeasure {
		return nil, fmt.Errorf("%s does not show what its images share", n.Runtime)
	}
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	return measurer.Holdings(ctx, names)
}

func list(ctx context.Context, n *access.Node) ([]store.Record, error) {
	conn, err := n.Acquire(ctx)
	if err != nil && n.Runtime == detect.KrustletRuntime {
		return nil, nil // A krustlet out of reach gets its modules by registry, so none of them is devload's.
	}
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	return conn.Store().List(ctx)
}
