//go:build integration

package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
)

func (p *project) edit(file, old, replacement string) {
	p.t.Helper()
	text := readFile(p.t, p.path(file))
	wantText(p.t, text, old)
	p.write(file, strings.ReplaceAll(text, old, replacement))
}

// withoutEngine leaves the engine only as the way to the nodes.
func (p *project) withoutEngine() *project {
	return p.with("DOCKER_HOST=unix:///nonexistent", "DEVLOAD_NODE_ENGINE="+theLab.Engine.Host)
}

func TestGoExample(t *testing.T) {
	t.Parallel()
	p := exampleProject(t, "hello-go")
	p.withoutEngine().run("build")
	first := p.withoutEngine().load("load").want(t, "loaded", anyLayers)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "Hello from Go!", worker())

	wantEqual(t, "the ID by name", p.load("load", p.image()).want(t, "present", 0).Images[0].ID, first.Images[0].ID)
	docker(t, "tag", lab.BaseImage, p.image())
	p.run("load", p.image(), "--dry-run").wantStatus(0, "the engine's "+p.image()+" is loaded")

	elsewhere := exampleProject(t, "hello-go")
	fromElsewhere := elsewhere.load("build", "--as", p.image()).Images[0].ID
	wantEqual(t, "the ID from another folder", fromElsewhere, first.Images[0].ID)
	arm := elsewhere.load("build", "--as", p.image(), "--platform=linux/386")
	if arm.Images[0].ID == first.Images[0].ID {
		t.Error("--platform had no effect")
	}
	elsewhere.try("load").wantStatus(1, "is for linux/386, not for linux/amd64")

	both := p.load("build", "--load", "--platform=linux/386,linux/amd64", "--nodes", worker())
	wantEqual(t, "the ID on a node whose platform is not the build's first",
		both.Images[0].Nodes[0].ID, first.Images[0].ID)

	p.write("devload.yaml", "images: [{name: "+p.name+", go: {base: "+lab.BaseImage+"}}]")
	p.load("build", "--load").want(t, "loaded", anyLayers)
	p.edit("main.go", "Go!", p.name)
	p.load("build", "--load").want(t, "loaded", 1)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "Hello from "+p.name, worker())
	lister := pod{node: worker(), image: p.image(), command: []string{"ls", "/go-app"}}
	wantEqual(t, "the base's shell", logsOf(t, theLab.Cluster, lister.start(t, theLab.Cluster)), p.name)

	p.edit("main.go", "fmt.Println", "fmt.Printn")
	p.try("build").wantStatus(1, "main.go:7", "undefined: fmt.Printn")
	check(t, os.RemoveAll(p.path("../cache/devload/images-v1")))
	p.try("load").wantStatus(1, "last build is gone")
}

func TestWasmExample(t *testing.T) {
	t.Parallel()
	p := exampleProject(t, "hello-wasm").withoutEngine()
	runExample := func() string {
		name := unique("wasm")
		apply(t, theLab.Cluster, strings.Replace(readFile(t, p.path("pod.yaml")), "name: hello-wasm", "name: "+name, 1))
		return logsOf(t, theLab.Cluster, name)
	}
	p.run("build")
	wantText(t, p.run("load").stdout, "a pod needs", "runtimeClassName: crun", "run.oci.handler: wasm-smart")
	wantEqual(t, "the output", runExample(), "Hello from wasm!")
	p.edit("main.go", "Hello", p.name)
	p.run("build")
	p.load("load").want(t, "loaded", 1)
	wantEqual(t, "the output after an edit", runExample(), p.name+" from wasm!")
	p.load("load", "--runtime-class", "crun").want(t, "present", 0)
	p.try("load", "--runtime-class", "absent").wantStatus(2, `no RuntimeClass "absent"`)
}

func TestWasmThatNoRuntimeOfTheNodeRuns(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	p.write("devload.yaml", "images: [{wasm: {file: "+p.name+".wasm, command: cp source "+p.name+".wasm}}]")
	p.write("source", "#!/bin/sh\n")
	p.try("build").wantStatus(1, "neither a WebAssembly module nor a component")
	p.write("source", "\x00asm\x0d\x00\x01\x00\x00\x0d\x0c"+p.name)
	failed := p.try("build", "--load", "-o", "json").
		wantStatus(1, "reached no node", "no wasm runtime for a wasm component", "--wasm-format")
	failed.report().want(t, "skipped", 0)

	// The artifact has nothing to unpack, so its blob is what must be there.
	insist := []string{"load", "--wasm-format=cncf", "--nodes", worker()}
	id := p.load(insist...).want(t, "loaded", 1).Images[0].ID
	p.load(insist...).want(t, "present", 0)
	wantText(t, onNode(t, worker(), "crictl images"), p.name)
	onNode(t, worker(), "ctr -n k8s.io content rm "+id)
	p.load(insist...).want(t, "loaded", 1)
}
