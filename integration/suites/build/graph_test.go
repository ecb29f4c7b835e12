//go:build integration

package build

import (
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestChildIsBuiltOnTheNewBase(t *testing.T) {
	harness.Parallel(t)
	for builder, env := range map[string]string{"buildx": "UNUSED=", "engine": "PATH=/nonexistent"} {
		t.Run(builder, func(t *testing.T) {
			p := harness.NewFamily(t).With(env)
			child := p.Name + "-child"
			p.Run("build")
			harness.WantEqual(t, "the first output", harness.PrintedBy(t, child+":dev"), "one")

			p.Write("base/text", "two")
			loaded := p.Load("build", child, "--load", "--nodes", harness.Worker())
			harness.WantEqual(t, "the images that are loaded", len(loaded.Images), 1)
			harness.WantPodsToPrint(t, harness.Lab.Cluster, child+":dev", "two", harness.Worker())

			p.Write("base/text", "three")
			p.Run("build", "--tag", "v3")
			harness.WantEqual(t, "the output under another tag", harness.PrintedBy(t, child+":v3"), "three")
			p.Write("base/text", "four")
			p.Run("build", child, "--as", p.Name+":v4")
			harness.WantEqual(t, "the output under another name", harness.PrintedBy(t, p.Name+":v4"), "four")

			p.Write("base/Dockerfile", "FROM busybox:1.37\nRUN false\n")
			p.Try("build").WantStatus(1, child+":dev was not built, since it needs "+p.Name+"-base:dev")
			p.Write("base/Dockerfile", "FROM "+child+":dev\n")
			p.Try("build").WantStatus(2, "need each other")
		})
	}
}

func TestBaseIsFoundThoughABuilderInAContainerIsSelected(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewFamily(t).With("BUILDX_CONFIG=" + t.TempDir())
	// It cannot start, so a build that succeeds has taken another.
	p.Shell("docker buildx create --use --name apart --driver=docker-container --driver-opt=image=127.0.0.1:1/none").
		WantStatus(0)
	p.Run("build").WantStatus(0, "the builder apart cannot see its base")
	harness.WantEqual(t, "the output", harness.PrintedBy(t, p.Name+"-child:dev"), "one")
}

func TestBuildersOfDifferentKindsNeedEachOther(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(map[string]string{
		"devload.yaml": `images:
  - name: NAME
    dockerfile: {contexts: {program: "docker-image://NAME-api:dev", shared: lib}}
  - {name: NAME-api, go: {package: ./api, base: "NAME-base:dev"}}
  - {name: NAME-base, dockerfile: {context: base}}`,
		"base/Dockerfile": "FROM busybox:1.37\nCOPY text /\n",
		"lib/more":        "shared",
		"api/go.mod":      "module api\n\ngo 1.24\n",
		"api/main.go": `package main

import "os"

func main() {
	for _, name := range []string{"/text", "/more"} {
		text, _ := os.ReadFile(name)
		os.Stdout.Write(text)
	}
}`,
		"Dockerfile": "FROM program\nCOPY --from=shared more /\n",
	})
	for _, text := range []string{"one ", "two "} {
		p.Write("base/text", text)
		p.Run("build", p.Name)
		harness.WantEqual(t, "the output", harness.PrintedBy(t, p.Image()), text+"shared")
	}
}

func TestDevRebuildsTheChildOfAnEditedBase(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewFamily(t).InNamespace(harness.NewNamespace(t, ""))
	child := p.Name + "-child:dev"
	d := p.Dev(child, "--nodes", harness.Worker())
	d.Await("^" + child + "  build")
	p.SaveByRename("base/text", "edited")
	d.Await("^" + child + "  build")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, child, "edited", harness.Worker())
	d.Interrupt()
}

func TestFolderAsADockerUserHasIt(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(map[string]string{
		"Containerfile":   "FROM busybox:1.37\nCMD [\"echo\", \"plain\"]\n",
		"Dockerfile.dev":  "FROM busybox:1.37\nCMD [\"echo\", \"dev\"]\n",
		"main.go":         "package main\n",
		"docs/readme.txt": "",
	})
	below := p.With()
	below.Dir = p.Path("docs")
	below.Run("build").WantStatus(0, "passing over the Go builder", "Taking the project in "+p.Dir)
	p.Run("load", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "plain", harness.Worker())

	p.Run("build", "-f", "Dockerfile.dev", "-t", p.Name, ".")
	harness.WantEqual(t, "the output", harness.PrintedBy(t, p.Name+":latest"), "dev")
	harness.WantText(t, below.Run("load", "--nodes", harness.Worker()).Stdout, p.Name+":latest")
	p.Try("build", "--tag", "app:1").WantStatus(2, "give the whole name app:1 with --as")
}

func TestBaseThatOnlyATriggerReads(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(map[string]string{
		"devload.yaml": `images:
  - {name: NAME, dockerfile: {file: child}}
  - {name: NAME-middle, dockerfile: {file: middle}}
  - {name: NAME-data, dockerfile: {file: data}}`,
		"data":   "FROM scratch\nCOPY text /\n",
		"middle": "FROM busybox:1.37\nONBUILD COPY --from=NAME-data:dev /text /\n",
		"child":  "FROM NAME-middle:dev\nCMD [\"cat\", \"/text\"]\n",
	})
	for _, tag := range []string{"dev", "v2"} {
		p.Write("text", tag)
		p.Run("build", p.Name, "--tag", tag)
		harness.WantEqual(t, "the output", harness.PrintedBy(t, p.Name+":"+tag), tag)
	}
}

func TestChildThatIsLeftOnAnEarlierBaseGetsAWarning(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewFamily(t)
	p.Run("build")
	harness.WantEqual(t, "the remarks on an unchanged base", p.Run("build", p.Name+"-base").Stderr, "")
	p.Write("base/text", "two")
	p.Run("build", p.Name+"-base").WantStatus(0, p.Name+"-child:dev still has the earlier "+p.Name+"-base:dev")
}
