//go:build integration

package routes

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// contract is what every route must do, whatever is behind it.
type contract struct {
	user  *harness.Project // Who loads, and where.
	flags []string
	nodes []string
	start starter
	// wholeImages is for a route or a runtime that cannot take single layers.
	wholeImages bool
	// wholeLayers is for a route or a runtime that takes single layers, but no deltas.
	wholeLayers  bool
	architecture string // Of the nodes. Empty means this machine's.
}

// starter starts an image on a node, and returns a function that reads its texts from the running container.
type starter func(t *testing.T, node, image string) (message func() string)

// showTexts prints message.txt, and then note.txt if the image has that.
const showTexts = "cat /*.txt"

func pods(cluster harness.Cluster) starter {
	return func(t *testing.T, node, image string) func() string {
		t.Helper()
		name := harness.Pod{Node: node, Image: image, Command: []string{"sleep", "600"}}.Start(t, cluster)
		return func() string {
			wait := cluster.Kubectl(t.Context(), "wait", "pod", name, "--for=condition=Ready", "--timeout=90s")
			if wait.Run() != nil {
				described := harness.Output(t, cluster.Kubectl(t.Context(), "describe", "pod", name))
				t.Fatalf("%s does not start on %s:\n%s", image, node, described)
			}
			return harness.Output(t, cluster.Kubectl(t.Context(), "exec", name, "--", "sh", "-c", showTexts))
		}
	}
}

// verify goes through one image's life. The second container shows the outcome
// of several steps at once, since starting one costs more than all of them.
func (c contract) verify(t *testing.T) {
	t.Helper()
	p := harness.NewProject(t, "one")
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY dependencies sources /\nCOPY message.txt /\n")
	p.WriteSources("sources")
	note := "first note"
	p.Write("sources/note.txt", note)
	load := func(source ...string) harness.Outcome {
		common := []string{"-o", "json", "--nodes", strings.Join(c.nodes, ",")}
		return c.user.Try(slices.Concat([]string{"load"}, source, common, c.flags)...)
	}

	t.Log("first load")
	p.Run("build")
	first := load(p.Image()).WantStatus(0).Report().Want(t, "loaded", harness.AnyLayers)
	harness.WantEqual(t, "the number of nodes", len(first.Images[0].Nodes), len(c.nodes))
	wantOld := c.startEverywhere(t, p.Image(), "one\n"+note)

	t.Log("no-op")
	load(p.Image()).WantStatus(0).Report().Want(t, "present", 0)

	t.Log("incremental load, which moves the tag that a container uses")
	harness.Output(t, p.Program("docker", "tag", p.Image(), p.Name+":one"))
	p.Say("two")
	if c.takesDeltas() {
		note = "edited note"
		p.Write("sources/note.txt", note)
	}
	p.Run("build")
	wantOld()
	c.wantIncrement(t, load(p.Image()).WantStatus(0).Report())

	t.Log("back to the first build, and forth again")
	back := load(p.Name+":one", "--as", p.Image()).WantStatus(0)
	back.Report().Want(t, "loaded", 0)
	harness.WantEqual(t, "the warnings", back.Stderr, "")
	load(p.Image()).WantStatus(0).Report().Want(t, "loaded", 0)

	t.Log("failed load")
	c.user.Write("broken.tar", string(brokenArchive(p.FullName(), c.architecture)))
	load("broken.tar").WantStatus(1).Report().Want(t, "failed", harness.AnyLayers)

	c.startEverywhere(t, p.Image(), "two\n"+note)()
	wantOld()
}

// startEverywhere starts the image on each node. The function that it returns checks what the containers print.
func (c contract) startEverywhere(t *testing.T, image, want string) func() {
	t.Helper()
	var messages []func() string
	for _, node := range c.nodes {
		messages = append(messages, c.start(t, node, image))
	}
	return func() {
		for i, message := range messages {
			harness.WantEqual(t, "the message on "+c.nodes[i], message(), want)
		}
	}
}

func (c contract) takesDeltas() bool { return !c.wholeImages && !c.wholeLayers }

func (c contract) wantIncrement(t *testing.T, loaded harness.Report) {
	t.Helper()
	if c.wholeImages {
		loaded.Want(t, "loaded", 3)
		return
	}
	if c.takesDeltas() {
		loaded.WantDeltas(t, 1)
	}
	for _, node := range loaded.Want(t, "loaded", 1).Images[0].Nodes {
		if node.BytesSent > harness.DependenciesSize/10 {
			t.Errorf("one line cost %s %d bytes", node.Name, node.BytesSent)
		}
	}
}

// brokenArchive is sound until a node unpacks it: its layer is not the one that its config names.
func brokenArchive(name, architecture string) []byte {
	if architecture == "" {
		architecture = runtime.GOARCH
	}
	files := imagetest.Files{}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: files.Blob(ocispec.MediaTypeImageConfig, imagetest.Config(architecture, harness.Unique("promised"))),
		Layers: []ocispec.Descriptor{
			files.Blob(ocispec.MediaTypeImageLayerGzip, imagetest.Gzip(imagetest.Layer(harness.Unique("delivered")))),
		},
	}
	return files.Layout(imagetest.Named(name, files.Blob(manifest.MediaType, imagetest.JSON(manifest)))).Tar()
}

func TestContractViaKind(t *testing.T) {
	harness.Parallel(t)
	contract{
		user: harness.EmptyProject(t), flags: []string{"--via", "kind"}, nodes: []string{harness.Worker()},
		start: pods(harness.Lab.Cluster), wholeImages: true,
	}.verify(t)
}

// kubeContext is a context of the user's kubeconfig.
type kubeContext string

func (c kubeContext) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "kubectl", append([]string{"--context", string(c)}, args...)...)
}

// TestContractOnContext takes the lab's kind cluster unless a context is named.
// Only then can it do without the lab.
func TestContractOnContext(t *testing.T) {
	harness.Parallel(t)
	name := os.Getenv(harness.ContextVariable)
	if name == "" {
		name = harness.Lab.Cluster.Context
	}
	c := contract{
		user: harness.EmptyProject(t), start: pods(kubeContext(name)),
		flags: append([]string{"--context", name, "--allow-context", name},
			strings.Fields(os.Getenv(harness.FlagsVariable))...),
	}
	for _, node := range c.user.Detect("--context", name).Nodes {
		c.nodes = append(c.nodes, node.Name)
		c.architecture, c.wholeImages = strings.Split(node.Platform, "/")[1], node.Runtime == "cri-o"
		c.wholeLayers = node.Runtime != "containerd"
	}
	c.verify(t)
}
