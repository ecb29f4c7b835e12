//go:build integration

package patchbuild

import (
	"fmt"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// The tests of this file are about what builds and loads leave in the user's engine.

func TestBakesIntermediateImagesDoNotPileUp(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	// Only the classic store keeps the image from which BuildKit takes a name.
	engine := harness.StartEngine(t, lab.EngineOptions{Version: lab.Docker29, Store: lab.Classic})
	p := harness.EmptyProject(t).With("DOCKER_HOST="+engine.Host, "DEVLOAD_NODE_ENGINE="+harness.Lab.Engine.Host)
	p.WriteAll(map[string]string{
		"docker-bake.hcl": `target "base" { context = "base" }
target "default" {
  contexts = { base = "target:base" }
  tags     = ["NAME:dev"]
}`,
		"base/Dockerfile": "FROM " + lab.BaseImage + "\nLABEL project=NAME\nCOPY text /\n",
		"Dockerfile":      "FROM base\nENV A=1\n",
	})
	for save := range 3 {
		p.Write("base/text", fmt.Sprint(save))
		p.Run("build")
		harness.WantEqual(t, "the images in the engine", imagesInEngine(p), 2)
	}
	harness.WantEqual(t, "the images that are loaded", p.Load("load", "--nodes", harness.Worker()).Names(),
		p.Name+":dev")
}

func TestALoadPutsNoPatchBuildInTheUsersEngine(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	engine, desktop := startClusterInEngine(t)
	p, _ := newSecretProject(t)
	onKind := p.With("DOCKER_HOST="+engine.Host, "DEVLOAD_NODE_ENGINE="+harness.Lab.Engine.Host).
		InNamespace(harness.NewNamespace(t, ""))
	onDesktop := p.With(desktop...)
	enginesOutput := func() string { return onKind.Docker("run", "--rm", "--network=none", p.Image()) }

	d := onKind.Dev("--nodes", harness.Worker())
	d.Await(`  build .*  load `)
	p.SaveByRename("message.txt", "patched")
	awaitOnWorker(p, "patched")
	d.Interrupt()
	onDesktop.Try("load").WantStatus(2, "in your engine", "is a patch build", wholeBuildAdvice)
	harness.WantEqual(t, "the engine's output", enginesOutput(), "whole")
	harness.WantEqual(t, "the images in the engine", imagesInEngine(onKind), 1)

	t.Log("A patch build that the user asks for is in the engine already, so the cluster may have it.")
	onDesktop.WantPatchBuild("1 file", "--load")
	harness.WantEqual(t, "the engine's output", enginesOutput(), "patched")
}

func TestPruneAllRemovesAProjectFromTheEngine(t *testing.T) {
	harness.Parallel(t)
	type pruned struct {
		RemovedFromEngine []string
		EngineFreed       int64 `json:"engineBytesFreed"`
	}
	const size = 300_000
	p, _ := newSecretProject(t)
	prune := func(flags ...string) harness.Outcome {
		return p.Run(append([]string{"prune", p.Name, "--all", "--nodes", harness.Worker(), "-o", "json"}, flags...)...)
	}
	p.Write("noise", harness.Noise(size))
	p.Run("build", "--load", "--nodes", harness.Worker())

	planned := harness.Decode[pruned](prune("--dry-run"))
	// The base stays, so it does not count.
	if planned.EngineFreed < size || planned.EngineFreed > 4*size {
		t.Errorf("a dry run would free %d bytes in the engine, want about %d", planned.EngineFreed, size)
	}
	container := p.Docker("create", p.Image())
	prune().WantStatus(0, "the engine keeps "+p.Image()+", since a container uses it")
	harness.WantEqual(t, "the images in the engine", imagesInEngine(p), 1)
	p.Docker("rm", container)

	harness.WantEqual(t, "the removed names", fmt.Sprint(harness.Decode[pruned](prune()).RemovedFromEngine),
		"["+p.Image()+"]")
	harness.WantEqual(t, "the images in the engine", imagesInEngine(p), 0)
	harness.WantEqual(t, "the files in the cache", p.Shell("find ../cache/devload/images-v1 -type f").Stdout, "")
	harness.WantText(t, p.Try("load").Stderr, "nothing has been built")
}

func TestASecretBelowAnotherFileLeavesTheEngine(t *testing.T) {
	harness.Parallel(t)
	for name, c := range map[string]struct{ copies, edit string }{
		"deleted above it": {"COPY public /app/.env\nCOPY . /app\n", "rm .env"},
		"deleted below it": {"COPY . /app\nCOPY public /app/.env\n", "rm .env"},
		"edited below it":  {"COPY . /app\nCOPY public /app/.env\n", "echo none >.env"},
	} {
		t.Run(name, func(t *testing.T) {
			p, token := newSecretProject(t)
			p.Write("Dockerfile", "FROM "+lab.BaseImage+"\n"+c.copies)
			p.Write("public", "public")
			p.Run("build")
			p.Shell(c.edit).WantStatus(0)
			p.Run("build", "--patch")
			harness.WantEqual(t, "whether the engine's image has the token", layersHold(p, p.Image(), token), false)
		})
	}
}
