//go:build integration

package integration

import (
	"fmt"
	"testing"

	"github.com/devload/devload/integration/lab"
)

// The tests of this file are about what builds and loads leave in the user's engine.

func TestBakesIntermediateImagesDoNotPileUp(t *testing.T) {
	t.Parallel()
	// Only the classic store keeps the image from which BuildKit takes a name.
	engine, err := theLab.StartEngine(t.Context(), lab.EngineOptions{Version: lab.Docker29, Store: lab.Classic})
	check(t, err)
	t.Cleanup(func() { check(t, engine.Stop()) })
	p := emptyProject(t).with("DOCKER_HOST="+engine.Host, "DEVLOAD_NODE_ENGINE="+theLab.Engine.Host)
	p.writeAll(map[string]string{
		"docker-bake.hcl": `target "base" { context = "base" }
target "default" {
  contexts = { base = "target:base" }
  tags     = ["NAME:dev"]
}`,
		"base/Dockerfile": "FROM " + lab.BaseImage + "\nLABEL project=NAME\nCOPY text /\n",
		"Dockerfile":      "FROM base\nENV A=1\n",
	})
	for save := range 3 {
		p.write("base/text", fmt.Sprint(save))
		p.run("build")
		wantEqual(t, "the images in the engine", p.imagesInEngine(), 2)
	}
	wantEqual(t, "the images that are loaded", p.load("load", "--nodes", worker()).names(), p.name+":dev")
}

func TestALoadPutsNoPatchBuildInTheUsersEngine(t *testing.T) {
	t.Parallel()
	engine, desktop := startClusterInEngine(t)
	p, _ := newSecretProject(t)
	onKind := p.with("DOCKER_HOST="+engine.Host, "DEVLOAD_NODE_ENGINE="+theLab.Engine.Host).
		inNamespace(newNamespace(t, ""))
	onDesktop := p.with(desktop...)
	enginesOutput := func() string { return onKind.docker("run", "--rm", "--network=none", p.image()) }

	d := onKind.dev("--nodes", worker())
	d.await(`  build .*  load `)
	p.saveByRename("message.txt", "patched")
	p.awaitOnWorker("patched")
	d.interrupt()
	onDesktop.try("load").wantStatus(2, "in your engine", "is a patch build", wholeBuildAdvice)
	wantEqual(t, "the engine's output", enginesOutput(), "whole")
	wantEqual(t, "the images in the engine", onKind.imagesInEngine(), 1)

	t.Log("A patch build that the user asks for is in the engine already, so the cluster may have it.")
	onDesktop.wantPatch("1 file", "--load")
	wantEqual(t, "the engine's output", enginesOutput(), "patched")
}

func TestPruneAllRemovesAProjectFromTheEngine(t *testing.T) {
	t.Parallel()
	type pruned struct {
		RemovedFromEngine []string
		EngineFreed       int64 `json:"engineBytesFreed"`
	}
	const size = 300_000
	p, _ := newSecretProject(t)
	prune := func(flags ...string) outcome {
		return p.run(append([]string{"prune", p.name, "--all", "--nodes", worker(), "-o", "json"}, flags...)...)
	}
	p.write("noise", noise(size))
	p.run("build", "--load", "--nodes", worker())

	planned := decode[pruned](prune("--dry-run"))
	// The base stays, so it does not count.
	if planned.EngineFreed < size || planned.EngineFreed > 4*size {
		t.Errorf("a dry run would free %d bytes in the engine, want about %d", planned.EngineFreed, size)
	}
	container := p.docker("create", p.image())
	prune().wantStatus(0, "the engine keeps "+p.image()+", since a container uses it")
	wantEqual(t, "the images in the engine", p.imagesInEngine(), 1)
	p.docker("rm", container)

	wantEqual(t, "the removed names", fmt.Sprint(decode[pruned](prune()).RemovedFromEngine), "["+p.image()+"]")
	wantEqual(t, "the images in the engine", p.imagesInEngine(), 0)
	wantEqual(t, "the files in the cache", p.shell("find ../cache/devload/images-v1 -type f").stdout, "")
	wantText(t, p.try("load").stderr, "nothing has been built")
}

func TestASecretBelowAnotherFileLeavesTheEngine(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ copies, edit string }{
		"deleted above it": {"COPY public /app/.env\nCOPY . /app\n", "rm .env"},
		"deleted below it": {"COPY . /app\nCOPY public /app/.env\n", "rm .env"},
		"edited below it":  {"COPY . /app\nCOPY public /app/.env\n", "echo none >.env"},
	} {
		t.Run(name, func(t *testing.T) {
			p, token := newSecretProject(t)
			p.write("Dockerfile", "FROM "+lab.BaseImage+"\n"+c.copies)
			p.write("public", "public")
			p.run("build")
			p.shell(c.edit).wantStatus(0)
			p.run("build", "--patch")
			wantEqual(t, "whether the engine's image has the token", p.layersHold(p.image(), token), false)
		})
	}
}
