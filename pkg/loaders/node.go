package loaders

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/noderuntime"
	"github.com/devload/devload/pkg/detect"
)

// node is a detected node and, once a route has been proved, its runtime.
type node struct {
	detect.Node
	loader *Loader

	early   chan error // The outcome of connectEarly, until connect has taken it.
	route   detect.Route
	runtime noderuntime.Runtime
}

// connectEarly lets the connection open while the images do.
func (n *node) connectEarly(ctx context.Context) {
	early := make(chan error, 1)
	n.early = early
	n.loader.connecting.Go(func() { early <- n.tryRoutes(ctx) })
}

func (n *node) connect(ctx context.Context) error {
	if n.early != nil {
		select {
		case err := <-n.early:
			n.early = nil
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if n.runtime != nil {
		return nil
	}
	return n.tryRoutes(ctx)
}

func (n *node) disconnect() {
	if n.runtime != nil {
		n.runtime.Close()
		n.runtime = nil
	}
}

func (n *node) tryRoutes(ctx context.Context) error {
	defer n.loader.step(n.Name, "connect")()
	routes, err := n.usableRoutes()
	if err != nil {
		return err
	}
	var failures []error
	for _, route := range routes {
		ctx, watch := n.loader.watch(ctx)
		runtime, err := n.open(ctx, route)
		watch.stop()
		if err == nil {
			n.route, n.runtime = route, runtime
			return nil
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func (n *node) usableRoutes() ([]detect.Route, error) {
	via := n.loader.options.Via
	routes := slices.DeleteFunc(slices.Clone(n.Routes), func(route detect.Route) bool {
		return route.Via != via && (via != "" || route.Via == detect.ViaKind)
	})
	switch {
	case len(routes) > 0:
		return routes, nil
	case via != "":
		return nil, fmt.Errorf("the route %s does not lead to a node of a %s cluster; leave --via out", via, n.loader.cluster.Type)
	}
	return nil, errors.New("devload knows no route to this node; `devload detect` shows what it found")
}
