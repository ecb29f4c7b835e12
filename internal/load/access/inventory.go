package access

import (
	"context"

	"github.com/devload/devload/internal/driver/store"
	"github.com/devload/devload/pkg/detect"
)

// Inventory is the names on one node, or why they cannot be listed.
type Inventory struct {
	Node    string
	Runtime detect.Runtime
	Images  []store.Record
	Err     error
}

// Inventories lists what each node holds.
func (c *Cluster) Inventories(ctx context.Context) []Inventory {
	all := make([]Inventory, len(c.Nodes))
	c.EachNode(func(i int, n *Node) {
		images, err := n.list(ctx)
		all[i] = Inventory{Node: n.Name, Runtime: n.Runtime, Images: images, Err: err}
	})
	return all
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
