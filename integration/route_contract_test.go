//go:build integration

package integration

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// contract is what every route must do, whatever is behind it.
type contract struct {
	user  *project // Who loads, and where.
	flags []string
	nodes []string
	start starter
	// wholeImages is for a route or a runtime that cannot take single layers.
	wholeImages bool
	// wholeLayers is for one that takes single layers, but no patches.
	wholeLayers  bool
	architecture string // Of the nodes. Empty means this machine's.
}

// starter starts an image on a node, and returns what reads its message and its note from the running container.
type starter func(t *testing.T, node, image string) (message func() string)

// showTexts prints message.txt, and then note.txt if the image has that.
const showTexts = "cat /*.txt"

func pods(cluster kubectler) starter {
	return func(t *testing.T, node, image string) func() string {
		t.Helper()
		name := pod{node: node, image: image, command: []string{"sleep", "600"}}.start(t, cluster)
		return func() string {
			wait := cluster.Kubectl(t.Context(), "wait", "pod", name, "--for=condition=Ready", "--timeout=90s")
			if wait.Run() != nil {
				described := output(t, cluster.Kubectl(t.Context(), "describe", "pod", name))
				t.Fatalf("%s does not start on %s:\n%s", image, node, described)
			}
			return output(t, cluster.Kubectl(t.Context(), "exec", name, "--", "sh", "-c", showTexts))
		}
	}
}

// verify goes through one image's life. The second container shows the outcome
// of several steps at once, since starting one costs more than all of them.
func (c contract) verify(t *testing.T) {
	t.Helper()
	p := newProject(t, "one")
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY dependencies sources /\nCOPY message.txt /\n")
	p.writeSources("sources")
	note := "first note"
	p.write("sources/note.txt", note)
	load := func(source ...string) outcome {
		common := []string{"-o", "json", "--nodes", strings.Join(c.nodes, ",")}
		return c.user.try(slices.Concat([]string{"load"}, source, common, c.flags)...)
	}

	t.Log("first load")
	p.run("build")
	first := load(p.image()).wantStatus(0).report().want(t, "loaded", anyLayers)
	wantEqual(t, "the number of nodes", len(first.Images[0].Nodes), len(c.nodes))
	wantOld := c.startEverywhere(t, p.image(), "one\n"+note)

	t.Log("no-op")
	load(p.image()).wantStatus(0).report().want(t, "present", 0)

	t.Log("incremental load, which moves the tag that a container uses")
	output(t, p.program("docker", "tag", p.image(), p.name+":one"))
	p.say("two")
	if c.takesPatches() {
		note = "patched note"
		p.write("sources/note.txt", note)
	}
	p.run("build")
	wantOld()
	c.wantIncrement(t, load(p.image()).wantStatus(0).report())

	t.Log("back to the first build, and forth again")
	back := load(p.name+":one", "--as", p.image()).wantStatus(0)
	back.report().want(t, "loaded", 0)
	wantEqual(t, "the warnings", back.stderr, "")
	load(p.image()).wantStatus(0).report().want(t, "loaded", 0)

	t.Log("failed load")
	c.user.write("broken.tar", string(brokenArchive(p.fullName(), c.architecture)))
	load("broken.tar").wantStatus(1).report().want(t, "failed", anyLayers)

	c.startEverywhere(t, p.image(), "two\n"+note)()
	wantOld()
}

// startEverywhere returns what checks the message of the containers that it started.
func (c contract) startEverywhere(t *testing.T, image, want string) func() {
	t.Helper()
	var messages []func() string
	for _, node := range c.nodes {
		messages = append(messages, c.start(t, node, image))
	}
	return func() {
		for i, message := range messages {
			wantEqual(t, "the message on "+c.nodes[i], message(), want)
		}
	}
}

func (c contract) takesPatches() bool { return !c.wholeImages && !c.wholeLayers }

func (c contract) wantIncrement(t *testing.T, loaded report) {
	t.Helper()
	if c.wholeImages {
		loaded.want(t, "loaded", 3)
		return
	}
	if c.takesPatches() {
		loaded.wantPatched(t, 1)
	}
	for _, node := range loaded.want(t, "loaded", 1).Images[0].Nodes {
		if node.BytesSent > dependenciesSize/10 {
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
		Config: files.Blob(ocispec.MediaTypeImageConfig, imagetest.Config(architecture, unique("promised"))),
		Layers: []ocispec.Descriptor{
			files.Blob(ocispec.MediaTypeImageLayerGzip, imagetest.Gzip(imagetest.Layer(unique("delivered")))),
		},
	}
	return files.Layout(imagetest.Named(name, files.Blob(manifest.MediaType, imagetest.JSON(manifest)))).Tar()
}
