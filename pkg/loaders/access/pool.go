package access

import (
	"context"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
)

// connectionsPerNode bounds the loads that are under way on one node.
const connectionsPerNode = 4

// Conn is one connection to a node's store. It is for one caller, until Release.
type Conn struct {
	store  store.Store
	route  detect.Route
	shell  *nodeShell // Nil on a route that needs none.
	socket string     // Set where the runtime's socket was opened with no shell.
	pool   *pool
}

// Store returns the node's store.
func (c *Conn) Store() store.Store { return c.store }

func (c *Conn) isRoot() bool { return c.shell != nil && c.shell.machine.IsRoot() }

// Release gives the connection back to its node, which keeps it open.
func (c *Conn) Release() { c.pool.idle <- c }

func (c *Conn) close() {
	c.store.Close()
	if c.shell != nil {
		c.shell.Close()
	}
}

// isCheapToRepeat is false where a second connection would cost the cluster a pod, or the user a password.
func (c *Conn) isCheapToRepeat() bool {
	neededPassword := c.shell != nil && c.shell.neededPassword
	return c.route.Via != detect.ViaPod && !neededPassword
}

// pool is the connections to one node. It starts with one, and grows only when callers overlap.
type pool struct {
	route  detect.Route // As it was detected.
	proved detect.Route // With the program or destination that turned out to work.
	idle   chan *Conn
	room   chan struct{} // Holds a token for each connection that may still be opened.
}

func newPool(route detect.Route, first *Conn) *pool {
	p := &pool{
		route:  route,
		proved: first.route,
		idle:   make(chan *Conn, connectionsPerNode),
		room:   make(chan struct{}, connectionsPerNode),
	}
	if first.isCheapToRepeat() {
		for range connectionsPerNode - 1 {
			p.room <- struct{}{}
		}
	}
	first.pool = p
	first.Release()
	return p
}

// Acquire returns a connection that nobody else is using.
func (n *Node) Acquire(ctx context.Context) (*Conn, error) {
	if err := n.Connect(ctx); err != nil {
		return nil, err
	}
	p := n.pool.Load()
	select {
	case conn := <-p.idle:
		return conn, nil
	default:
	}
	for {
		select {
		case conn := <-p.idle:
			return conn, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-p.room:
		}
		conn, err := n.dial(ctx, p.route)
		if err == nil {
			conn.pool = p
			return conn, nil
		}
		if ctx.Err() != nil {
			p.room <- struct{}{}
			return nil, context.Cause(ctx)
		}
		// Some servers limit their sessions. The connections that are open will come free.
		n.Detailf(ctx, "one more connection did not open: %s", err)
	}
}

func (n *Node) disconnect() {
	p := n.pool.Swap(nil)
	for p != nil && len(p.idle) > 0 {
		conn := <-p.idle
		conn.close()
	}
}
