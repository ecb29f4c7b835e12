package access

import (
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
)

// PretendConnected gives the node one connection, as if a route had led to this store.
func (n *Node) PretendConnected(route detect.Route, to store.Store) {
	n.pool.Store(newPool(route, &Conn{store: to, route: route}))
}
