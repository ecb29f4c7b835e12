//go:build integration

package routes

import (
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func TestThroughSSH(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	classic := harness.StartEngine(t, lab.EngineOptions{Store: lab.Classic})
	r := harness.StartReplica(t, replica.Options{
		Product: replica.K3s,
		Nodes:   []replica.NodeOptions{{}, {Runtime: replica.Docker, Engine: classic}},
	})
	t.Run("engines", func(t *testing.T) { testEnginesBehindSSH(t, r, r.Nodes[1]) })
	t.Run("hostile path", func(t *testing.T) { testHostileSocketPath(t, r, r.Nodes[0]) })
}

// The machine's own engine has the classic store. It also has the socket of the engine that runs the lab's nodes.
func testEnginesBehindSSH(t *testing.T, r *replica.Replica, machine *replica.Node) {
	t.Helper()
	login := "ssh://guest@" + machine.Address
	main := login + strings.TrimPrefix(harness.Lab.Engine.Host, "unix://")
	messages := map[string]string{}
	var p *harness.Project
	for host, engine := range map[string]*lab.Engine{login: machine.Engine, main: &harness.Lab.Engine} {
		p = harness.NewProject(t, "one").With(r.Environment()...).
			With("KUBECONFIG="+harness.Lab.Cluster.Kubeconfig, "DOCKER_HOST="+host, "DEVLOAD_NODE_ENGINE="+main)
		p = p.With("DEVLOAD_ALLOW_CONTEXT=" + harness.Lab.Cluster.Context) // The nodes' engine is on another machine.
		p.With("DOCKER_HOST=" + engine.Host).Run("build")                  // buildx would log in many times.
		p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "loaded", harness.AnyLayers)
		p.Say(host)
		p.With("DOCKER_HOST=" + engine.Host).Run("build")
		p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "loaded", 1)
		messages[p.Image()] = host
	}
	harness.WantEachToPrint(t, messages)

	absent := p.Try("load", "absent:dev", "-o", "json").WantStatus(1).Report()
	harness.WantEqual(t, "the code for no image", absent.ErrorCode, "image-not-found")
	for host, cause := range map[string]string{
		login + "/run/absent.sock":          "nothing listens there",
		"ssh://stranger@" + machine.Address: "Permission denied (publickey); check that `ssh",
	} {
		failed := p.With("DOCKER_HOST="+host).Try("load", p.Image(), "-o", "json").
			WantStatus(1, "cannot reach the Docker engine at "+host, cause)
		harness.WantEqual(t, "the code for "+host, failed.Report().ErrorCode, "engine-unreachable")
	}
}

// A Node names its socket, so that path passes through ssh, the login shell and sudo.
func testHostileSocketPath(t *testing.T, r *replica.Replica, node *replica.Node) {
	t.Helper()
	const path = "/run/é a'b\"c;touch ran;$(touch ran)`touch ran`*\\&/containerd.sock"
	const link = `mkdir "${1%/*}" && ln /run/k3s/containerd/containerd.sock "$1"`
	harness.Output(t, node.Command(t.Context(), replica.Root, "sh", "-c", link, "sh", path))
	nodeArgs := imagetest.JSON([]string{"--container-runtime-endpoint", path})
	harness.Kubectl(t, r, "annotate", "--overwrite", "node", node.Name, "k3s.io/node-args="+string(nodeArgs))
	p := beside(t, r)
	p.Load(append(harness.BySSH.Flags(r), "load", p.FreshArchive(), "--nodes", node.Name)...).Want(t, "loaded", 1)
	made := harness.Output(t, node.Command(t.Context(), replica.Root,
		"find", "/", "/run", "-xdev", "-maxdepth", "3", "-name", "ran"))
	harness.WantEqual(t, "what the path made", made, "")
}
