//go:build wine

package windows

import (
	"testing"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

func TestEngineOnLoopback(t *testing.T) {
	p := newProject(t, "over TCP").with("DOCKER_HOST=tcp://" + engineAddress)
	p.run("build", "--load", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "over TCP", harness.Worker())
}

func TestEngineThatIsNotRunning(t *testing.T) {
	const host = "npipe:////./pipe/absent"
	emptyProject(t).with("DOCKER_HOST="+host).try("load", "app:dev").WantStatus(1, host, "start Docker")
}

// devload reads layers from a classic store in other ways than from containerd's.
func TestLoadFromAClassicStore(t *testing.T) {
	engine := harness.StartEngine(t, lab.EngineOptions{Store: lab.Classic})
	address, stop, err := serveOnLoopback(t.Context(), engine)
	harness.Check(t, err)
	defer stop()

	p := newProject(t, "first").with("DOCKER_HOST=tcp://" + address)
	load := []string{"build", "--load", "--nodes", harness.Worker(), "--node-engine", "npipe:////./pipe/docker_engine"}
	p.run(load...)
	harness.Check(t, process.Run(engine.Docker(t.Context(), "image", "inspect", p.image())))
	p.write("message.txt", "second")
	p.load(load...).Want(t, "loaded", 1)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "second", harness.Worker())
	wantNoTemporaryFiles(t)
}
