//go:build integration

package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
)

func TestBuildAndLoadTheExample(t *testing.T) {
	t.Parallel()
	p, nodes := exampleProject(t, "hello"), theLab.Cluster.Nodes
	p.say("first " + p.name)
	p.run("build")
	first := p.load("load").want(t, "loaded", anyLayers)
	cluster := theLab.Cluster.Name
	wantEqual(t, "the cluster", first.Cluster, struct{ Type, Name, Context string }{"kind", cluster, "kind-" + cluster})
	wantEqual(t, "the name", first.Images[0].Name, p.fullName())
	wantEqual(t, "the reference", first.Images[0].Ref, "docker.io/library/"+p.name+":devload-"+first.Images[0].ID[7:19])
	wantPodsToPrint(t, theLab.Cluster, p.image(), "first "+p.name, nodes...)

	p.say("second " + p.name)
	p.run("build")
	second := p.load("load").want(t, "loaded", 1)
	for _, node := range second.Images[0].Nodes {
		if node.BytesSent > 1000 {
			t.Errorf("one line cost %s %d bytes", node.Name, node.BytesSent)
		}
	}
	wantPodsToPrint(t, theLab.Cluster, p.image(), "second "+p.name, nodes...)
	wantPodsToPrint(t, theLab.Cluster, first.Images[0].Ref, "first "+p.name, worker())

	p.run("build")
	third := p.load("load").want(t, "present", 0)
	wantEqual(t, "the ID of an unchanged project", third.Images[0].ID, second.Images[0].ID)
	wantEqual(t, "-o ref", p.run("load", "-o", "ref").stdout, second.Images[0].Ref+"\n")
	wantText(t, p.run("load").stdout, "present", "nothing sent", "Sent 0 B", p.name+":devload-")
}

func TestEveryEngineSendsOnlyTheChangedLayer(t *testing.T) {
	t.Parallel()
	for _, options := range []lab.EngineOptions{
		{Version: lab.Docker20, Store: lab.Classic},
		{Version: lab.Docker26, Store: lab.Classic},
		{Version: lab.Docker26, Store: lab.Containerd},
		{Version: lab.Docker29, Store: lab.Classic},
	} {
		t.Run(string(options.Version)+"-"+string(options.Store), func(t *testing.T) {
			engine, err := theLab.StartEngine(t.Context(), options)
			check(t, err)
			t.Cleanup(func() { _ = engine.Stop() })
			p := newProject(t, "one").with("DOCKER_HOST=" + engine.Host)
			nodeEngine := "--node-engine=" + theLab.Engine.Host
			p.load("build", "--load", nodeEngine).want(t, "loaded", anyLayers)
			// A busy Docker 26 can lose the lower snapshots in the middle of a build that moves their only tag.
			output(t, engine.Docker(t.Context(), "tag", p.image(), p.name+":first"))
			for _, message := range []string{"two", "three"} {
				p.say(message)
				p.load("build", "--load", nodeEngine).want(t, "loaded", 1)
			}
			// This node lacks a layer that the engine has pushed before, so one push cannot bring it.
			p.say("four")
			p.load("build", "--load", nodeEngine, "--nodes", theLab.Cluster.Nodes[0]).want(t, "loaded", 1)
			p.load("load", nodeEngine, "--nodes", worker()).want(t, "loaded", 1)
			p.load("load", nodeEngine, "--nodes", worker()).want(t, "present", 0)
			// The nodes are in another engine, so without that flag they must not pass for loaded.
			p.try("load", "--nodes", worker(), "--via=exec").
				wantStatus(1, "has no container "+worker(), "--node-engine")
			wantEachToPrint(t, map[string]string{p.image(): "four", p.loadSaved("saved " + p.name): "saved " + p.name})
			names := output(t, engine.Docker(t.Context(), "images", "--digests"))
			if strings.Contains(names, "127.0.0.1") {
				t.Errorf("a name is left in the engine:\n%s", names)
			}
		})
	}
}

func TestImagesShareLayers(t *testing.T) {
	t.Parallel()
	p := newProject(t, "one")
	p.run("build", "--tag", "one")
	p.say("two")
	p.run("build", "--tag", "two")
	loaded := p.load("load", p.name+":one", p.name+":two", "--nodes", worker())
	first, second := loaded.Images[0].Nodes[0], loaded.Images[1].Nodes[0]
	if first.BytesSent < dependenciesSize || second.LayersSent != 1 {
		t.Errorf("the shared layer should travel with the first image alone: %+v, %+v", first, second)
	}
	wantPodsToPrint(t, theLab.Cluster, p.name+":two", "two", worker())
}

func TestLayerThatANodeHoldsPackedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	p := newProject(t, "packed")
	p.run("build")
	docker(t, "save", "--output", p.path("image.tar"), p.image())
	archive, err := os.Open(p.path("image.tar"))
	check(t, err)
	defer archive.Close()
	unpackless := theLab.Cluster.OnNode(t.Context(), worker(),
		"ctr", "-n", "k8s.io", "images", "import", "--local", "--no-unpack", "-")
	unpackless.Stdin = archive
	output(t, unpackless)
	p.load("load", "--nodes", worker()).want(t, "loaded", 0)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "packed", worker())
}

func TestDryRunAndNodes(t *testing.T) {
	t.Parallel()
	p := newProject(t, "dry")
	p.run("build")
	planned := p.load("load", "--dry-run").want(t, "skipped", 0)
	if planned.Images[0].Nodes[0].BytesToSend < dependenciesSize {
		t.Errorf("the dry run plans too little: %+v", planned.Images[0].Nodes[0])
	}
	wantEqual(t, "the nodes loaded", len(p.load("load", "--nodes", worker()).Images[0].Nodes), 1)
	for _, node := range theLab.Cluster.Nodes {
		hasIt := strings.Contains(onNode(t, node, "ctr -n k8s.io images ls -q"), p.name)
		wantEqual(t, "whether "+node+" has it", hasIt, node == worker())
	}
	p.try("load", "--nodes", "nowhere").wantStatus(2, `no node "nowhere"`, worker())
}

func TestLatestWarns(t *testing.T) {
	t.Parallel()
	p := newProject(t, "latest")
	p.run("build")
	p.run("load", "--as", p.name, "--nodes", worker()).wantStatus(0, "warning", "pull", p.name+":z-devload-")
}

func TestViaKind(t *testing.T) {
	t.Parallel()
	p := newProject(t, "by kind")
	p.load("build", "--load", "--via", "kind").want(t, "loaded", 3)
	p.load("load", "--via", "kind").want(t, "present", 0)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "by kind", worker())
	if names := onNode(t, worker(), "ctr -n k8s.io images ls -q"); strings.Contains(names, "import-") {
		t.Errorf("kind's stray names are left:\n%s", names)
	}
}

func TestDockerContextAndNoKubeconfig(t *testing.T) {
	t.Parallel()
	p := newProject(t, "context")
	p.run("build")
	p = p.with("DOCKER_CONFIG="+t.TempDir(), "DOCKER_HOST=", "KUBECONFIG=/nonexistent")
	output(t, p.program("docker", "context", "create", "there", "--docker", "host="+theLab.Engine.Host))
	output(t, p.program("docker", "context", "use", "there"))
	byName := p.load("load", "--cluster", "kind/lab").want(t, "loaded", anyLayers)
	wantEqual(t, "the nodes loaded", len(byName.Images[0].Nodes), 3)
	p.try("load", "--cluster", "kind/other").wantStatus(1, "no cluster kind/other", "kind/lab")
}

func TestTerminalShowsABarForEachNode(t *testing.T) {
	t.Parallel()
	p := newProject(t, "bars")
	p.run("build")
	screen := output(t, p.with("TERM=xterm").program("script", "--quiet", "--return",
		"--command", `stty cols 100 rows 30; "$DEVLOAD_BIN" load`, "/dev/null"))
	wantText(t, screen, "unpacking", "\x1b[", "Sent ")
	if plain := p.run("load"); strings.Contains(plain.stdout+plain.stderr, "\x1b") {
		t.Errorf("control codes without a terminal: %q", plain.stdout+plain.stderr)
	}
}
