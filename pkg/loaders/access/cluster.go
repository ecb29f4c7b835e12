// Package access leads to the store of each node. It tries a node's routes, proves that what
// it has reached is that very node, and keeps devload off a cluster that may be production.
package access

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/internal/watchdog"
)

// Options say which nodes to reach, and how. The zero value reaches every node by its best route.
type Options struct {
	Nodes []string   // Empty means all.
	Via   detect.Via // Empty means the first route that works.
	// Allowed is asked before a cluster that is not on this machine is written to, and again
	// only if it was cancelled. Nil means no.
	Allowed   func(context.Context, *detect.Cluster) bool
	SSH       SSH
	Wasm      Wasm
	Namespace string // For short-lived pods; empty means the context's.
	MayPrompt bool   // Lets sudo and ssh ask on the terminal.
	// StallTimeout is how long a node may make no progress; zero means a minute.
	StallTimeout time.Duration
	// Clients is optional; see package clients. If it is set, it must be what the cluster was detected through.
	Clients *clients.Clients
}

// Wasm says how the nodes run WebAssembly.
type Wasm struct {
	RuntimeClass string // Picks among a node's wasm runtimes.
	// Format replaces the packaging that suits the node, and loads nodes that have no wasm runtime too.
	Format          image.WasmFormat
	KrustletDataDir string // Empty means where krustlet's variable or file says, or its default.
}

// Cluster is the connections to a cluster's nodes. Its methods may be called from any goroutine.
type Cluster struct {
	Detected *detect.Cluster
	Nodes    []*Node // The nodes that the options have chosen.
	Clients  *clients.Clients

	watchdogs      *watchdog.Policy
	options        Options
	releaseClients func()
	stopConnecting context.CancelFunc
	connecting     sync.WaitGroup
	prompting      sync.Mutex
	allowance      struct {
		sync.Mutex
		isKnown, isGiven bool
	}
}

// Connect checks the options and starts to reach the nodes, without waiting for them.
func Connect(ctx context.Context, detected *detect.Cluster, options Options) (*Cluster, error) {
	if options.StallTimeout < 0 {
		return nil, problem.Usage.Errorf("--stall-timeout must not be negative")
	}
	if options.Via == detect.ViaKind && detected.NodeEngine != "" {
		return nil, problem.Usage.Errorf("kind's own load always uses your default engine; " +
			"leave out --via kind or --node-engine")
	}
	chosen, err := chooseNodes(detected, options.Nodes)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Detected:  detected,
		watchdogs: &watchdog.Policy{Timeout: cmp.Or(options.StallTimeout, time.Minute)},
		options:   options,
	}
	target := clients.Target{
		Kubeconfig: detected.Kubeconfig,
		Context:    detected.Context,
		NodeEngine: detected.NodeEngine,
	}
	c.Clients, c.releaseClients = clients.OrNew(options.Clients, target)
	ctx, c.stopConnecting = context.WithCancel(ctx)
	for _, each := range chosen {
		n := newNode(c, each)
		c.Nodes = append(c.Nodes, n)
		if options.Via != detect.ViaRegistry {
			n.connectEarly(ctx)
		}
	}
	return c, nil
}

func chooseNodes(cluster *detect.Cluster, names []string) ([]detect.Node, error) {
	var known []string
	var chosen []detect.Node
	for _, each := range cluster.Nodes {
		known = append(known, each.Name)
		if len(names) == 0 || slices.Contains(names, each.Name) {
			chosen = append(chosen, each)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, problem.Usage.Errorf("cluster %s has no node %q; --nodes takes any of: %s",
				cluster.Name, name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// Close ends the connections. No load may be under way.
func (c *Cluster) Close() {
	c.stopConnecting()
	c.connecting.Wait()
	c.EachNode(func(_ int, n *Node) { n.disconnect() })
	c.releaseClients()
}

// Watchdogs returns what the watchdogs of all nodes share.
func (c *Cluster) Watchdogs() *watchdog.Policy { return c.watchdogs }

// PodNamespace is where short-lived pods run.
func (c *Cluster) PodNamespace(api *kube.Client) string {
	return cmp.Or(c.options.Namespace, api.Namespace)
}

// EachNode runs a function for all nodes at once, with the place of each in Nodes, and waits for them.
func (c *Cluster) EachNode(do func(int, *Node)) {
	var group sync.WaitGroup
	for i, n := range c.Nodes {
		group.Go(func() { do(i, n) })
	}
	group.Wait()
}

// Access is the route that was proved to lead to a node, or why none does.
type Access struct {
	Node  string
	Route detect.Route
	Err   error
}

// Check waits until each node is reached and has proved who it is. It creates no
// pod: a node that only a pod can reach gets that route unproved.
func (c *Cluster) Check(ctx context.Context) []Access {
	accesses := make([]Access, len(c.Nodes))
	c.EachNode(func(i int, n *Node) { accesses[i] = n.Check(ctx) })
	return accesses
}

// Check is Cluster.Check for one node.
func (n *Node) Check(ctx context.Context) Access {
	err := n.connect(ctx, withoutPod)
	_, needsPod := errors.AsType[onlyPodError](err)
	switch {
	case needsPod:
		return Access{Node: n.Name, Route: detect.Route{Via: detect.ViaPod}}
	case err != nil:
		return Access{Node: n.Name, Err: err}
	}
	return Access{Node: n.Name, Route: n.pool.Load().proved}
}
