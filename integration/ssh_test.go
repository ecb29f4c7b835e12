//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func TestThroughSSH(t *testing.T) {
	t.Parallel()
	classic, err := theLab.StartEngine(t.Context(), lab.EngineOptions{Store: lab.Classic})
	check(t, err)
	t.Cleanup(func() { check(t, classic.Stop()) })
	r := startReplica(t, replica.Options{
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
	main := login + strings.TrimPrefix(theLab.Engine.Host, "unix://")
	messages := map[string]string{}
	var p *project
	for host, engine := range map[string]*lab.Engine{login: machine.Engine, main: &theLab.Engine} {
		p = newProject(t, "one").with(r.Environment()...).
			with("KUBECONFIG="+theLab.Cluster.Kubeconfig, "DOCKER_HOST="+host, "DEVLOAD_NODE_ENGINE="+main)
		p = p.with("DEVLOAD_ALLOW_CONTEXT=" + theLab.Cluster.Context) // The nodes' engine is on another machine.
		p.with("DOCKER_HOST=" + engine.Host).run("build")             // buildx would log in many times.
		p.load("load", p.image(), "--nodes", worker()).want(t, "loaded", anyLayers)
		p.say(host)
		p.with("DOCKER_HOST=" + engine.Host).run("build")
		p.load("load", p.image(), "--nodes", worker()).want(t, "loaded", 1)
		messages[p.image()] = host
	}
	wantEachToPrint(t, messages)

	absent := p.try("load", "absent:dev", "-o", "json").wantStatus(1).report()
	wantEqual(t, "the code for no image", absent.ErrorCode, "image-not-found")
	for host, cause := range map[string]string{
		login + "/run/absent.sock":          "nothing listens there",
		"ssh://stranger@" + machine.Address: "Permission denied (publickey); check that `ssh",
	} {
		failed := p.with("DOCKER_HOST="+host).try("load", p.image(), "-o", "json").
			wantStatus(1, "cannot reach the Docker engine at "+host, cause)
		wantEqual(t, "the code for "+host, failed.report().ErrorCode, "engine-unreachable")
	}
}

// A Node names its socket, so that path passes through ssh, the login shell and sudo.
func testHostileSocketPath(t *testing.T, r *replica.Replica, node *replica.Node) {
	t.Helper()
	const path = "/run/é a'b\"c;touch ran;$(touch ran)`touch ran`*\\&/containerd.sock"
	const link = `mkdir "${1%/*}" && ln /run/k3s/containerd/containerd.sock "$1"`
	output(t, node.Command(t.Context(), replica.Root, "sh", "-c", link, "sh", path))
	nodeArgs := imagetest.JSON([]string{"--container-runtime-endpoint", path})
	kubectl(t, r, "annotate", "--overwrite", "node", node.Name, "k3s.io/node-args="+string(nodeArgs))
	p := beside(t, r)
	p.load(append(bySSH.flags(r), "load", p.freshArchive(), "--nodes", node.Name)...).want(t, "loaded", 1)
	made := output(t, node.Command(t.Context(), replica.Root,
		"find", "/", "/run", "-xdev", "-maxdepth", "3", "-name", "ran"))
	wantEqual(t, "what the path made", made, "")
}
