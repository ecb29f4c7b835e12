package access

import (
	"context"
	"fmt"
	"sync"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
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
func (c *Cluster) Inventories(ctx context.Context) []Inventory {
	all := make([]Inventory, len(c.Nodes))
	c.EachNode(func(i int, n *Node) {
		images, err := n.list(ctx)
		all[i] = Inventory{Node: n.Name, Runtime: n.Runtime, Images: images, Err: err, IsUsersEngine: n.UsesOwnEngine()}
	})
	return all
}

// Holdings measures, by node, what these names hold. It leaves out the nodes that cannot say.
func (c *Cluster) Holdings(ctx context.Context, names map[string][]string) map[string]store.Holdings {
	var mu sync.Mutex
	all := map[string]store.Holdings{}
	c.EachNode(func(_ int, n *Node) {
		holdings, err := n.measure(ctx, names[n.Name])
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

func (n *Node) measure(ctx context.Context, names []string) (store.Holdings, error) {
	if len(names) == 0 {
		return store.Holdings{}, nil
	}
	conn, err := n.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	measurer, canMeasure := conn.Store.(store.Measurer)
	if !canMeasure {
		return nil, fmt.Errorf("%s does not show what its images share", n.Runtime)
	}
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	return measurer.Holdings(ctx, names)
}

func (n *Node) list(ctx context.Context) ([]store.Record, error) {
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
	return conn.Store.List(ctx)
}
