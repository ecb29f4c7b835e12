//go:build wine

package windows

import (
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

func TestEngineOnLoopback(t *testing.T) {
	p := newProject(t, "over TCP").with("DOCKER_HOST=tcp://" + engineAddress)
	p.run("build", "--load", "--nodes", worker())
	wantPodToPrint(t, theLab.Cluster, worker(), p.image(), "over TCP")
}

func TestEngineThatIsNotRunning(t *testing.T) {
	const host = "npipe:////./pipe/absent"
	emptyProject(t).with("DOCKER_HOST="+host).try("load", "app:dev").wantStatus(1, host, "start Docker")
}

// devload reads layers from a classic store in other ways than from containerd's.
func TestLoadFromAClassicStore(t *testing.T) {
	engine, err := theLab.StartEngine(t.Context(), lab.EngineOptions{Store: lab.Classic})
	check(t, err)
	t.Cleanup(func() { check(t, engine.Stop()) })
	listener, err := serveOnLoopback(engine)
	check(t, err)
	defer listener.Close()

	p := newProject(t, "first").with("DOCKER_HOST=tcp://" + listener.Addr().String())
	load := []string{"build", "--load", "--nodes", worker(), "--node-engine", "npipe:////./pipe/docker_engine"}
	p.run(load...)
	check(t, process.Run(engine.Docker(t.Context(), "image", "inspect", p.image())))
	p.write("message.txt", "second")
	p.load(load...).want(t, "loaded", 1)
	wantPodToPrint(t, theLab.Cluster, worker(), p.image(), "second")
	wantNoTemporaryFiles(t)
}
