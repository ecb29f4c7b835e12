//go:build linux

package harness

import (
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
