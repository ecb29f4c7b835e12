// Package clients holds the connections to the API server and the engines that one command shares.
//
// Every step of a command asks here, so it writes to the same cluster that the guard checked,
// even if the kubeconfig changes meanwhile.
//
// The options of detect.Detect, image.Open, build.Run and loaders.Connect have a Clients field. A caller that sets it
// shares those clients, and closes them itself. If it is nil, that function makes its own with OrNew, and closes them
// when its work ends. No code below those four sees nil.
package clients

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/kube"
)

// Target chooses the cluster and the engine that runs its nodes. The zero value means the user's defaults.
type Target struct {
	Kubeconfig string
	Context    string
	NodeEngine string
}

// Clients opens each connection on its first use. Its methods may be called from any goroutine.
type Clients struct {
	target  Target
	api     *lazy[*kube.Client]
	engines *engines
}

type engines struct {
	own   lazy[*engine.Engine] // The user's Docker or podman.
	nodes lazy[*engine.Engine] // Opened only if the target names another engine for the nodes.
}

// New connects to nothing yet.
func New(target Target) *Clients {
	return &Clients{target: target, api: &lazy[*kube.Client]{}, engines: &engines{}}
}

// OrNew returns shared if it is set, and otherwise new clients. The caller calls release when it is done with them.
func OrNew(shared *Clients, target Target) (clients *Clients, release func()) {
	if shared != nil {
		return shared, func() {}
	}
	own := New(target)
	return own, own.Close
}

// WithContext returns clients that share these engines, but read the kubeconfig anew for the named context.
// An empty name means the current context.
func (c *Clients) WithContext(name string) *Clients {
	target := c.target
	target.Context = name
	return &Clients{target: target, api: &lazy[*kube.Client]{}, engines: c.engines}
}

// API returns the client of the API server. Once the kubeconfig has been read, later changes to it have no effect.
func (c *Clients) API() (*kube.Client, error) {
	return c.api.get(func() (*kube.Client, error) { return kube.Open(c.target.Kubeconfig, c.target.Context) })
}

// Engine returns the user's Docker or podman.
func (c *Clients) Engine(ctx context.Context) (*engine.Engine, error) {
	return c.engines.own.get(func() (*engine.Engine, error) { return engine.Connect(ctx) })
}

// EngineIsReplaced reports whether the user has switched to another engine since this one was opened.
func (c *Clients) EngineIsReplaced() bool {
	docker, isOpen := c.engines.own.peek()
	return isOpen && docker.IsReplaced()
}

// EngineIsDown reports whether the engine has stopped answering since it was opened.
func (c *Clients) EngineIsDown(ctx context.Context) bool {
	docker, isOpen := c.engines.own.peek()
	return isOpen && docker.Ping(ctx) != nil
}

// NodeEngine returns the engine that runs the nodes' containers.
func (c *Clients) NodeEngine(ctx context.Context) (*engine.Engine, error) {
	if c.target.NodeEngine == "" {
		return c.Engine(ctx)
	}
	return c.engines.nodes.get(func() (*engine.Engine, error) { return engine.ConnectTo(ctx, c.target.NodeEngine) })
}

// ImageEngine returns the engine that holds the user's images, which may be nerdctl.
// A Nerdctl lists its images only once, so each call returns a new one. The caller closes neither kind.
func (c *Clients) ImageEngine(ctx context.Context) (engine.Local, error) {
	return engine.ChooseLocal(ctx, c.Engine)
}

// Close ends the connections to the engines, also for the clients that share them. A later use opens them again.
func (c *Clients) Close() {
	for _, each := range []*lazy[*engine.Engine]{&c.engines.own, &c.engines.nodes} {
		docker, isOpen := each.take()
		if isOpen {
			docker.Close()
		}
	}
}

// lazy keeps a value once it has opened. It keeps no failure, since the cause may be one caller's cancellation.
type lazy[Value any] struct {
	mu     sync.Mutex
	value  Value
	isOpen bool
}

func (l *lazy[Value]) get(open func() (Value, error)) (Value, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isOpen {
		return l.value, nil
	}
	value, err := open()
	if err == nil {
		l.value, l.isOpen = value, true
	}
	return value, err
}

func (l *lazy[Value]) peek() (value Value, isOpen bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.value, l.isOpen
}

func (l *lazy[Value]) take() (value Value, wasOpen bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var none Value
	value, wasOpen = l.value, l.isOpen
	l.value, l.isOpen = none, false
	return value, wasOpen
}
