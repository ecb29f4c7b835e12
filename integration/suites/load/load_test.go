//go:build integration

package load

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func TestBuildAndLoadTheExample(t *testing.T) {
	harness.Parallel(t)
	p, nodes := harness.ExampleProject(t, "hello"), harness.Lab.Cluster.Nodes
	p.Say("first " + p.Name)
	p.Run("build")
	first := p.Load("load").Want(t, "loaded", harness.AnyLayers)
	cluster := harness.Lab.Cluster.Name
	harness.WantEqual(t, "the cluster", first.Cluster,
		struct{ Type, Name, Context string }{"kind", cluster, "kind-" + cluster})
	harness.WantEqual(t, "the name", first.Images[0].Name, p.FullName())
	harness.WantEqual(t, "the reference", first.Images[0].Ref,
		"docker.io/library/"+p.Name+":devload-"+first.Images[0].ID[7:19])
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "first "+p.Name, nodes...)

	p.Say("second " + p.Name)
	p.Run("build")
	second := p.Load("load").Want(t, "loaded", 1)
	for _, node := range second.Images[0].Nodes {
		if node.BytesSent > 1000 {
			t.Errorf("one line cost %s %d bytes", node.Name, node.BytesSent)
		}
	}
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "second "+p.Name, nodes...)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, first.Images[0].Ref, "first "+p.Name, harness.Worker())

	p.Run("build")
	third := p.Load("load").Want(t, "present", 0)
	harness.WantEqual(t, "the ID of an unchanged project", third.Images[0].ID, second.Images[0].ID)
	harness.WantEqual(t, "-o ref", p.Run("load", "-o", "ref").Stdout, second.Images[0].Ref+"\n")
	harness.WantText(t, p.Run("load").Stdout, "present", "nothing sent", "Sent 0 B", p.Name+":devload-")
}

func TestEveryEngineSendsOnlyTheChangedLayer(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	for _, options := range []lab.EngineOptions{
		{Version: lab.Docker20, Store: lab.Classic},
		{Version: lab.Docker26, Store: lab.Classic},
		{Version: lab.Docker26, Store: lab.Containerd},
		{Version: lab.Docker29, Store: lab.Classic},
	} {
		t.Run(string(options.Version)+"-"+string(options.Store), func(t *testing.T) {
			engine := harness.StartEngine(t, options)
			p := harness.NewProject(t, "one").With("DOCKER_HOST=" + engine.Host)
			nodeEngine := "--node-engine=" + harness.Lab.Engine.Host
			p.Load("build", "--load", nodeEngine).Want(t, "loaded", harness.AnyLayers)
			// A busy Docker 26 can lose the lower snapshots in the middle of a build that moves their only tag.
			harness.Output(t, engine.Docker(t.Context(), "tag", p.Image(), p.Name+":first"))
			for _, message := range []string{"two", "three"} {
				p.Say(message)
				p.Load("build", "--load", nodeEngine).Want(t, "loaded", 1)
			}
			// This node lacks a layer that the engine has pushed before, so one push cannot bring it.
			p.Say("four")
			p.Load("build", "--load", nodeEngine, "--nodes", harness.Lab.Cluster.Nodes[0]).Want(t, "loaded", 1)
			p.Load("load", nodeEngine, "--nodes", harness.Worker()).Want(t, "loaded", 1)
			p.Load("load", nodeEngine, "--nodes", harness.Worker()).Want(t, "present", 0)
			// The nodes are in another engine, so without that flag they must not pass for loaded.
			p.Try("load", "--nodes", harness.Worker(), "--via=exec").
				WantStatus(1, "has no container "+harness.Worker(), "--node-engine")
			harness.WantEachToPrint(t,
				map[string]string{p.Image(): "four", loadSaved(p, "saved "+p.Name): "saved " + p.Name})
			names := harness.Output(t, engine.Docker(t.Context(), "images", "--digests"))
			if strings.Contains(names, "127.0.0.1") {
				t.Errorf("a name is left in the engine:\n%s", names)
			}
		})
	}
}

func TestImagesShareLayers(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "one")
	p.Run("build", "--tag", "one")
	p.Say("two")
	p.Run("build", "--tag", "two")
	loaded := p.Load("load", p.Name+":one", p.Name+":two", "--nodes", harness.Worker())
	first, second := loaded.Images[0].Nodes[0], loaded.Images[1].Nodes[0]
	if first.BytesSent < harness.DependenciesSize || second.LayersSent != 1 {
		t.Errorf("the shared layer should travel with the first image alone: %+v, %+v", first, second)
	}
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Name+":two", "two", harness.Worker())
}

func TestLayerThatANodeHoldsPackedIsNotSentAgain(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "packed")
	p.Run("build")
	harness.Docker(t, "save", "--output", p.Path("image.tar"), p.Image())
	archive, err := os.Open(p.Path("image.tar"))
	harness.Check(t, err)
	defer archive.Close()
	unpackless := harness.Lab.Cluster.OnNode(t.Context(), harness.Worker(),
		"ctr", "-n", "k8s.io", "images", "import", "--local", "--no-unpack", "-")
	unpackless.Stdin = archive
	harness.Output(t, unpackless)
	p.Load("load", "--nodes", harness.Worker()).Want(t, "loaded", 0)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "packed", harness.Worker())
}

func TestDryRunAndNodes(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "dry")
	p.Run("build")
	planned := p.Load("load", "--dry-run").Want(t, "skipped", 0)
	if planned.Images[0].Nodes[0].BytesToSend < harness.DependenciesSize {
		t.Errorf("the dry run plans too little: %+v", planned.Images[0].Nodes[0])
	}
	harness.WantEqual(t, "the nodes loaded", len(p.Load("load", "--nodes", harness.Worker()).Images[0].Nodes), 1)
	for _, node := range harness.Lab.Cluster.Nodes {
		hasIt := strings.Contains(harness.OnNode(t, node, "ctr -n k8s.io images ls -q"), p.Name)
		harness.WantEqual(t, "whether "+node+" has it", hasIt, node == harness.Worker())
	}
	p.Try("load", "--nodes", "nowhere").WantStatus(2, `no node "nowhere"`, harness.Worker())
}

func TestLatestWarns(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "latest")
	p.Run("build")
	p.Run("load", "--as", p.Name, "--nodes", harness.Worker()).
		WantStatus(0, "warning", "pull", "imagePullPolicy: IfNotPresent")
}

func TestViaKind(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "by kind")
	p.Load("build", "--load", "--via", "kind").Want(t, "loaded", 3)
	p.Load("load", "--via", "kind").Want(t, "present", 0)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "by kind", harness.Worker())
	if names := harness.OnNode(t, harness.Worker(), "ctr -n k8s.io images ls -q"); strings.Contains(names, "import-") {
		t.Errorf("kind's stray names are left:\n%s", names)
	}
}

func TestDockerContextAndNoKubeconfig(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "context")
	p.Run("build")
	p = p.With("DOCKER_CONFIG="+t.TempDir(), "DOCKER_HOST=", "KUBECONFIG=/nonexistent")
	harness.Output(t, p.Program("docker", "context", "create", "there", "--docker", "host="+harness.Lab.Engine.Host))
	harness.Output(t, p.Program("docker", "context", "use", "there"))
	byName := p.Load("load", "--cluster", "kind/lab").Want(t, "loaded", harness.AnyLayers)
	harness.WantEqual(t, "the nodes loaded", len(byName.Images[0].Nodes), 3)
	p.Try("load", "--cluster", "kind/other").WantStatus(1, "no cluster kind/other", "kind/lab")
}

func TestTerminalShowsABarForEachNode(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "bars")
	p.Run("build")
	screen := harness.Output(t, p.With("TERM=xterm").Program("script", "--quiet", "--return",
		"--command", `stty cols 100 rows 30; "$DEVLOAD_BIN" load`, "/dev/null"))
	harness.WantText(t, screen, "unpacking", "\x1b[", "Sent ")
	if plain := p.Run("load"); strings.Contains(plain.Stdout+plain.Stderr, "\x1b") {
		t.Errorf("control codes without a terminal: %q", plain.Stdout+plain.Stderr)
	}
}
