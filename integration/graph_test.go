//go:build integration

package integration

import (
	"strings"
	"testing"
)

// writeAll writes files in which NAME stands for the project's name, which no other test has.
func (p *project) writeAll(files map[string]string) *project {
	p.t.Helper()
	for name, content := range files {
		p.write(name, strings.ReplaceAll(content, "NAME", p.name))
	}
	return p
}

// printedBy runs an image of the engine.
func printedBy(t *testing.T, image string) string {
	t.Helper()
	return docker(t, "run", "--rm", "--pull=never", "--network=none", image)
}

// newFamily lists the child first, so that the file's order cannot be what makes it work.
func newFamily(t *testing.T) *project {
	t.Helper()
	return emptyProject(t).writeAll(map[string]string{
		"devload.yaml": `version: "1"
images:
  - {name: NAME-child, dockerfile: {context: child}}
  - {name: NAME-base, dockerfile: {context: base}}`,
		"base/Dockerfile":  "FROM busybox:1.37\nCOPY text /\n",
		"base/text":        "one",
		"child/Dockerfile": "ARG TAG=dev\nFROM NAME-base:$TAG\nCMD [\"cat\", \"/text\"]\n",
	})
}

func TestChildIsBuiltOnTheNewBase(t *testing.T) {
	t.Parallel()
	for builder, env := range map[string]string{"buildx": "UNUSED=", "engine": "PATH=/nonexistent"} {
		t.Run(builder, func(t *testing.T) {
			p := newFamily(t).with(env)
			child := p.name + "-child"
			p.run("build")
			wantEqual(t, "the first output", printedBy(t, child+":dev"), "one")

			p.write("base/text", "two")
			loaded := p.load("build", child, "--load", "--nodes", worker())
			wantEqual(t, "the images that are loaded", len(loaded.Images), 1)
			wantPodsToPrint(t, theLab.Cluster, child+":dev", "two", worker())

			p.write("base/text", "three")
			p.run("build", "--tag", "v3")
			wantEqual(t, "the output under another tag", printedBy(t, child+":v3"), "three")
			p.write("base/text", "four")
			p.run("build", child, "--as", p.name+":v4")
			wantEqual(t, "the output under another name", printedBy(t, p.name+":v4"), "four")

			p.write("base/Dockerfile", "FROM busybox:1.37\nRUN false\n")
			p.try("build").wantStatus(1, child+":dev was not built, since it needs "+p.name+"-base:dev")
			p.write("base/Dockerfile", "FROM "+child+":dev\n")
			p.try("build").wantStatus(2, "need each other")
		})
	}
}

func TestBaseIsFoundThoughABuilderInAContainerIsSelected(t *testing.T) {
	t.Parallel()
	p := newFamily(t).with("BUILDX_CONFIG=" + t.TempDir())
	// It cannot start, so a build that succeeds has taken another.
	p.shell("docker buildx create --use --name apart --driver=docker-container --driver-opt=image=127.0.0.1:1/none").
		wantStatus(0)
	p.run("build").wantStatus(0, "the builder apart cannot see its base")
	wantEqual(t, "the output", printedBy(t, p.name+"-child:dev"), "one")
}

func TestBuildersOfDifferentKindsNeedEachOther(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).writeAll(map[string]string{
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
		p.write("base/text", text)
		p.run("build", p.name)
		wantEqual(t, "the output", printedBy(t, p.image()), text+"shared")
	}
}

func TestDevRebuildsTheChildOfAnEditedBase(t *testing.T) {
	t.Parallel()
	p := newFamily(t).inNamespace(newNamespace(t, ""))
	child := p.name + "-child:dev"
	d := p.dev(child, "--nodes", worker())
	d.await("^" + child + "  build")
	p.saveByRename("base/text", "edited")
	d.await("^" + child + "  build")
	wantPodsToPrint(t, theLab.Cluster, child, "edited", worker())
	d.interrupt()
}

func TestFolderAsADockerUserHasIt(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).writeAll(map[string]string{
		"Containerfile":   "FROM busybox:1.37\nCMD [\"echo\", \"plain\"]\n",
		"Dockerfile.dev":  "FROM busybox:1.37\nCMD [\"echo\", \"dev\"]\n",
		"main.go":         "package main\n",
		"docs/readme.txt": "",
	})
	below := p.with()
	below.dir = p.path("docs")
	below.run("build").wantStatus(0, "passing over the Go builder", "Taking the project in "+p.dir)
	p.run("load", "--nodes", worker())
	wantPodsToPrint(t, theLab.Cluster, p.image(), "plain", worker())

	p.run("build", "-f", "Dockerfile.dev", "-t", p.name, ".")
	wantEqual(t, "the output", printedBy(t, p.name+":latest"), "dev")
	wantText(t, below.run("load", "--nodes", worker()).stdout, p.name+":latest")
	p.try("build", "--tag", "app:1").wantStatus(2, "give the whole name app:1 with --as")
}

func TestBaseThatOnlyATriggerReads(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).writeAll(map[string]string{
		"devload.yaml": `images:
  - {name: NAME, dockerfile: {file: child}}
  - {name: NAME-middle, dockerfile: {file: middle}}
  - {name: NAME-data, dockerfile: {file: data}}`,
		"data":   "FROM scratch\nCOPY text /\n",
		"middle": "FROM busybox:1.37\nONBUILD COPY --from=NAME-data:dev /text /\n",
		"child":  "FROM NAME-middle:dev\nCMD [\"cat\", \"/text\"]\n",
	})
	for _, tag := range []string{"dev", "v2"} {
		p.write("text", tag)
		p.run("build", p.name, "--tag", tag)
		wantEqual(t, "the output", printedBy(t, p.name+":"+tag), tag)
	}
}

func TestChildThatIsLeftOnAnEarlierBaseGetsAWarning(t *testing.T) {
	t.Parallel()
	p := newFamily(t)
	p.run("build")
	wantEqual(t, "the remarks on an unchanged base", p.run("build", p.name+"-base").stderr, "")
	p.write("base/text", "two")
	p.run("build", p.name+"-base").wantStatus(0, p.name+"-child:dev still has the earlier "+p.name+"-base:dev")
}
