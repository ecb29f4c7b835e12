//go:build linux

package harness

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
)

// WithoutEngine leaves the user no engine to build in or to load from. The nodes' engine stays in reach.
func (p *Project) WithoutEngine() *Project {
	return p.With("DOCKER_HOST=unix:///nonexistent", "DEVLOAD_NODE_ENGINE="+Lab.Engine.Host)
}

// PrintedBy runs an image of the engine.
func PrintedBy(t *testing.T, image string) string {
	t.Helper()
	return Docker(t, "run", "--rm", "--pull=never", "--network=none", image)
}

// Docker runs a command in the lab's main engine, and returns its output.
func Docker(t *testing.T, args ...string) string {
	t.Helper()
	return Output(t, Lab.Engine.Docker(t.Context(), args...))
}

// StartEngine starts another Docker engine, which runs until the test ends.
func StartEngine(t *testing.T, options lab.EngineOptions) *lab.Engine {
	t.Helper()
	engine, err := Lab.StartEngine(t.Context(), options)
	Check(t, err)
	t.Cleanup(func() { Check(t, engine.Stop()) })
	return engine
}

// Docker runs a command in the project's engine, and returns its output.
func (p *Project) Docker(args ...string) string {
	p.T.Helper()
	return Output(p.T, p.Program("docker", args...))
}

// StartBareNodes starts nodes with no kubelet, which run until the test ends. The flags are for `docker run`.
func StartBareNodes(t *testing.T, engine *lab.Engine, count int, flags ...string) lab.BareNodes {
	t.Helper()
	nodes, err := engine.StartBareNodes(t.Context(), Unique("bare"), count, flags...)
	t.Cleanup(func() { Check(t, nodes.Delete(t.Context())) })
	Check(t, err)
	return nodes
}

// Helpers lists the helper containers of devload in the main engine, running or not.
func Helpers(t *testing.T, filters ...string) []string {
	t.Helper()
	list := []string{"ps", "--all", "--quiet", "--filter=label=dev.devload.helper"}
	return strings.Fields(Docker(t, append(list, filters...)...))
}

// EngineProxy passes requests on to an engine.
func EngineProxy(engine *lab.Engine) *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "docker"})
	proxy.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(engine.Host, "unix://"))
	}}
	return proxy
}

// ServeEngine serves a handler on a socket until the test ends, and returns the value for DOCKER_HOST.
func ServeEngine(t *testing.T, handler http.Handler) string {
	t.Helper()
	socket := "/run/" + Unique("engine")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	Check(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { Check(t, server.Close()) })
	return "unix://" + socket
}
