//go:build integration

package build

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func TestGoExample(t *testing.T) {
	harness.Parallel(t)
	p := harness.ExampleProject(t, "hello-go")
	p.WithoutEngine().Run("build")
	first := p.WithoutEngine().Load("load").Want(t, "loaded", harness.AnyLayers)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "Hello from Go!", harness.Worker())

	harness.WantEqual(t, "the ID by name", p.Load("load", p.Image()).Want(t, "present", 0).Images[0].ID,
		first.Images[0].ID)
	harness.Docker(t, "tag", lab.BaseImage, p.Image())
	p.Run("load", p.Image(), "--dry-run").WantStatus(0, "the engine's "+p.Image()+" is loaded")

	elsewhere := harness.ExampleProject(t, "hello-go")
	fromElsewhere := elsewhere.Load("build", "--as", p.Image()).Images[0].ID
	harness.WantEqual(t, "the ID from another folder", fromElsewhere, first.Images[0].ID)
	arm := elsewhere.Load("build", "--as", p.Image(), "--platform=linux/386")
	if arm.Images[0].ID == first.Images[0].ID {
		t.Error("--platform had no effect")
	}
	elsewhere.Try("load").WantStatus(1, "is for linux/386, not for linux/amd64")

	both := p.Load("build", "--load", "--platform=linux/386,linux/amd64", "--nodes", harness.Worker())
	harness.WantEqual(t, "the ID on a node whose platform is not the build's first",
		both.Images[0].Nodes[0].ID, first.Images[0].ID)

	p.Write("devload.yaml", "images: [{name: "+p.Name+", go: {base: "+lab.BaseImage+"}}]")
	p.Load("build", "--load").Want(t, "loaded", harness.AnyLayers)
	p.Edit("main.go", "Go!", p.Name)
	p.Load("build", "--load").Want(t, "loaded", 1)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "Hello from "+p.Name, harness.Worker())
	lister := harness.Pod{Node: harness.Worker(), Image: p.Image(), Command: []string{"ls", "/go-app"}}
	harness.WantEqual(t, "the base's shell",
		harness.LogsOf(t, harness.Lab.Cluster, lister.Start(t, harness.Lab.Cluster)), p.Name)

	p.Edit("main.go", "fmt.Println", "fmt.Printn")
	p.Try("build").WantStatus(1, "main.go:7", "undefined: fmt.Printn")
	harness.Check(t, os.RemoveAll(p.Path("../cache/devload/images-v1")))
	p.Try("load").WantStatus(1, "last build is gone")
}

func TestWasmExample(t *testing.T) {
	harness.Parallel(t)
	p := harness.ExampleProject(t, "hello-wasm").WithoutEngine()
	runExample := func() string {
		name := harness.Unique("wasm")
		harness.Apply(t, harness.Lab.Cluster,
			strings.Replace(harness.ReadFile(t, p.Path("pod.yaml")), "name: hello-wasm", "name: "+name, 1))
		return harness.LogsOf(t, harness.Lab.Cluster, name)
	}
	p.Run("build")
	harness.WantText(t, p.Run("load").Stdout, "a pod needs", "runtimeClassName: crun", "run.oci.handler: wasm-smart")
	harness.WantEqual(t, "the output", runExample(), "Hello from wasm!")
	p.Edit("main.go", "Hello", p.Name)
	p.Run("build")
	p.Load("load").Want(t, "loaded", 1)
	harness.WantEqual(t, "the output after an edit", runExample(), p.Name+" from wasm!")
	p.Load("load", "--runtime-class", "crun").Want(t, "present", 0)
	p.Try("load", "--runtime-class", "absent").WantStatus(2, `no RuntimeClass "absent"`)
}

func TestWasmThatNoRuntimeOfTheNodeRuns(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	p.Write("devload.yaml", "images: [{wasm: {file: "+p.Name+".wasm, command: cp source "+p.Name+".wasm}}]")
	p.Write("source", "#!/bin/sh\n")
	p.Try("build").WantStatus(1, "neither a WebAssembly module nor a component")
	p.Write("source", "\x00asm\x0d\x00\x01\x00\x00\x0d\x0c"+p.Name)
	failed := p.Try("build", "--load", "-o", "json").
		WantStatus(1, "reached no node", "no wasm runtime for a wasm component", "--wasm-format")
	failed.Report().Want(t, "skipped", 0)

	// The artifact has nothing to unpack, so its blob is what must be there.
	insist := []string{"load", "--wasm-format=cncf", "--nodes", harness.Worker()}
	id := p.Load(insist...).Want(t, "loaded", 1).Images[0].ID
	p.Load(insist...).Want(t, "present", 0)
	harness.WantText(t, harness.OnNode(t, harness.Worker(), "crictl images"), p.Name)
	harness.OnNode(t, harness.Worker(), "ctr -n k8s.io content rm "+id)
	p.Load(insist...).Want(t, "loaded", 1)
}
