//go:build integration

package integration

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/pkg/archive/compression"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// The tests of this file are about where a patch build may go, since its lower layers keep what was changed or deleted.

// wholeBuildAdvice has the flag, since a project with `patch: true` would otherwise get a patch build again.
const wholeBuildAdvice = "run `devload build --patch=false` first"

// newSecretProject copies its whole folder, which has a token in .env, and prints its message.
func newSecretProject(t *testing.T) (p *project, token string) {
	t.Helper()
	p, token = emptyProject(t), unique("token")
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nLABEL project="+p.name+"\nCOPY . /app\n"+
		`CMD ["cat", "/app/message.txt"]`+"\n")
	p.write(".env", token)
	p.say("whole")
	return p, token
}

func (p *project) docker(args ...string) string {
	p.t.Helper()
	return output(p.t, p.program("docker", args...))
}

// layersHold searches every layer of an image in the engine.
func (p *project) layersHold(image, text string) (found bool) {
	p.t.Helper()
	p.docker("save", "--output", p.path("../saved.tar"), image)
	eachMember(p.t, []byte(readFile(p.t, p.path("../saved.tar"))), func(_ *tar.Header, content []byte) {
		stream, err := compression.DecompressStream(bytes.NewReader(content))
		check(p.t, err)
		defer stream.Close()
		plain, err := io.ReadAll(stream)
		check(p.t, err)
		found = found || bytes.Contains(plain, []byte(text))
	})
	return found
}

// imagesInEngine counts those of a secret project, with or without a name.
func (p *project) imagesInEngine() int {
	p.t.Helper()
	return len(strings.Fields(p.docker("images", "--all", "--quiet", "--filter=label=project="+p.name)))
}

func (p *project) cacheSize() (size int64) {
	p.t.Helper()
	check(p.t, filepath.Walk(p.path("../cache/devload/images-v1"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}

// awaitOnWorker waits until the node's image of the project's name prints this.
func (p *project) awaitOnWorker(message string) {
	p.t.Helper()
	eventually(p.t, func() error {
		got, err := process.Output(theLab.Engine.Docker(p.t.Context(),
			"exec", worker(), "ctr", "-n", "k8s.io", "run", "--rm", p.fullName(), unique("c")))
		if err == nil && got != message {
			err = fmt.Errorf("the node's image prints %q, want %q", got, message)
		}
		return err
	})
}

func TestDevKeepsPatchBuildsOutOfTheEngine(t *testing.T) {
	t.Parallel()
	p, token := newSecretProject(t)
	testDevKeepsPatchBuilds(t, p, token)
}

func testDevKeepsPatchBuilds(t *testing.T, p *project, token string) {
	t.Helper()
	p = p.inNamespace(newNamespace(t, ""))
	engineID := func() string { return p.docker("inspect", "--format={{.Id}}", p.image()) }
	d := p.dev("--nodes", worker())
	d.await(`  build .*  load `)
	first := engineID()

	t.Log("A deleted file brings a whole build behind the patch.")
	p.shell("rm .env").wantStatus(0)
	d.await(`gets a whole build too: \.env is deleted`)
	eventually(t, func() error {
		if engineID() == first {
			return fmt.Errorf("the engine still has %s", first)
		}
		return nil
	})
	wantEqual(t, "whether the engine's image has the token", p.layersHold(p.image(), token), false)
	whole := engineID()

	t.Log("Saves change neither the engine nor the size of the cache.")
	const addedSize = 600_000
	p.write("../added", noise(addedSize))
	p.shell("mv ../added .").wantStatus(0)
	for save := range 5 {
		p.saveByRename("message.txt", fmt.Sprint("save ", save))
		p.awaitOnWorker(fmt.Sprint("save ", save))
	}
	d.interrupt()
	d.await(`^.*the engine's image is behind your last save for ` + p.image() + `; .*` + wholeBuildAdvice)
	wantEqual(t, "the engine's image", engineID(), whole)
	wantEqual(t, "the images in the engine", p.imagesInEngine(), 1)
	if size := p.cacheSize(); size > 3*addedSize {
		t.Errorf("the cache has grown to %d bytes", size)
	}

	t.Log("Later loads take the last save, also to a node that lacks the lower layers. None pushes it.")
	other := theLab.Cluster.Nodes[2]
	patched := p.load("load", "--nodes", other).want(t, "loaded", anyLayers).Images[0].ID
	wantPodsToPrint(t, theLab.Cluster, p.image(), "save 4", other)
	wantEqual(t, "the image of its name", p.load("load", p.image(), "--nodes", other).Images[0].ID, patched)
	server := startRegistry(t, registryOptions{})
	refused := p.try(server.flags("load")...)
	wantText(t, refused.stderr, "is a patch build", wholeBuildAdvice)
	wantEqual(t, "whether the push failed", refused.status != 0, true)
	wantEqual(t, "the uploads", server.take("POST", "/uploads/"), 0)

	t.Log("A later build of Docker's own wins again.")
	p.shell("rm added; echo whole >message.txt").wantStatus(0)
	p.docker("build", "--provenance=false", "--quiet", "--tag", p.image(), ".")
	p.run("load", p.image(), "--nodes", other)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "whole", other)
}

func TestASyncedDeletionKeepsThePodAndPurgesTheEngine(t *testing.T) {
	t.Parallel()
	p, token := emptyProject(t).inNamespace(newNamespace(t, "")), unique("token")
	p.write("app/.env", token)
	s := startSynced(p, worker(), "")
	before := s.containers()
	for _, script := range []string{"rm app/.env", "echo second >app/page"} {
		s.shell(script).wantStatus(0)
		s.loop.await(`  synced 1 file into 1 container`)
		s.loop.await(`  ready `)
		wantEqual(t, "whether the engine's image has the token", p.layersHold(p.image(), token), false)
	}
	s.inContainer("! test -e /app/.env && grep -q second /app/page")
	wantEqual(t, "the containers", s.containers(), before)
	s.loop.interrupt()
}

func TestPatchBuildsDoNotPileUp(t *testing.T) {
	t.Parallel()
	p, _ := newSecretProject(t)
	testPatchBuildsDoNotPileUp(t, p)
}

func testPatchBuildsDoNotPileUp(t *testing.T, p *project) {
	t.Helper()
	p.run("build")
	for save := range 3 {
		p.say(fmt.Sprint("save ", save))
		p.run("build", "--patch").wantStatus(0, p.image()+" is a patch build, and not for pushing", wholeBuildAdvice)
		wantEqual(t, "the images in the engine", p.imagesInEngine(), 1)
	}
	wantEqual(t, "the engine's output", p.docker("run", "--rm", "--network=none", p.image()), "save 2")

	t.Log("A build that the user has named stays.")
	p.docker("tag", p.image(), p.name+":mine")
	for _, message := range []string{"whole again", "and again"} {
		p.say(message)
		p.run("build")
	}
	wantEqual(t, "the images in the engine", p.imagesInEngine(), 2)
	wantEqual(t, "the named build's output", p.docker("run", "--rm", "--network=none", p.name+":mine"), "save 2")
}

func TestPatchBuildsOnTheClassicStore(t *testing.T) {
	t.Parallel()
	engine, err := theLab.StartEngine(t.Context(), lab.EngineOptions{Version: lab.Docker29, Store: lab.Classic})
	check(t, err)
	t.Cleanup(func() { _ = engine.Stop() })
	inEngine := []string{"DOCKER_HOST=" + engine.Host, "DEVLOAD_NODE_ENGINE=" + theLab.Engine.Host}
	p, _ := newSecretProject(t)
	testPatchBuildsDoNotPileUp(t, p.with(inEngine...))
	p, token := newSecretProject(t)
	testDevKeepsPatchBuilds(t, p.with(inEngine...), token)
}

// startClusterInEngine returns an engine that runs a cluster's pods, and the variables that choose both.
func startClusterInEngine(t *testing.T) (_ *lab.Engine, env []string) {
	t.Helper()
	engine, err := theLab.StartEngine(t.Context(), lab.EngineOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, engine.Stop()) })
	r := startReplica(t, replica.Options{
		Product: replica.DockerDesktop, Nodes: []replica.NodeOptions{{Runtime: replica.Docker, Engine: engine}},
	})
	return engine, []string{"KUBECONFIG=" + r.Kubeconfig, "DOCKER_HOST=" + desktopEngine(t, engine, "desktop")}
}

func TestDevBuildsWholeWhereTheClusterRunsInTheEngine(t *testing.T) {
	t.Parallel()
	_, desktop := startClusterInEngine(t)
	p, token := newSecretProject(t)
	p = p.with(desktop...)
	d := p.dev()
	d.await(`  build .*  load `)
	p.saveByRename(".env", "public")
	d.await(`  build .*  load `)
	wantEqual(t, "whether the engine's image has the token", p.layersHold(p.image(), token), false)
	d.interrupt()
	wantText(t, readFile(t, d.log), "gets a whole build: the cluster runs in your engine")
}

func TestWhatMayBePushedGetsAWholeBuild(t *testing.T) {
	t.Parallel()
	server := startRegistry(t, registryOptions{})
	pushed := server.backend + "/" + unique("app") + ":v1"
	for name, c := range map[string]struct {
		env, flags []string
		reason     string
	}{
		"skaffold": {env: []string{"IMAGE=" + pushed, "PUSH_IMAGE=true", "BUILD_CONTEXT=."}, reason: "not for pushing"},
		"Tilt":     {env: []string{"EXPECTED_REF=" + unique("app") + ":tilt"}, reason: "not for pushing"},
		"registry": {flags: server.flags("--load", "--dry-run"), reason: "it goes through a registry"},
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := newSecretProject(t)
			p.write("devload.yaml", "images: [{name: "+p.name+", patch: true}]")
			p.run("build", "--platform=linux/amd64")
			p.shell("rm .env").wantStatus(0)
			built := p.with(c.env...).run(append([]string{"build", "--platform=linux/amd64"}, c.flags...)...)
			wantText(t, built.stderr, "gets a whole build", c.reason)
			wantEqual(t, "whether it was a patch build", strings.Contains(built.stdout, patchMark), false)
		})
	}
	t.Run("child", func(t *testing.T) {
		p, token := newFamily(t), unique("token")
		p.write("base/text", token)
		p.run("build")
		p.write("base/text", "public")
		p.wantWholeBuild(p.name + "-child:dev is built on it")
		wantEqual(t, "whether the child has the token", p.layersHold(p.name+"-child:dev", token), false)
	})
}

func TestPodmansIgnoreFileKeepsASecretOutOfDockersImage(t *testing.T) {
	t.Parallel()
	for builder, env := range map[string]string{"buildx": "UNUSED=", "engine": "PATH=/nonexistent"} {
		p, token := newSecretProject(t)
		p.write(".containerignore", ".env\n")
		p.with(env).run("build")
		p.write(".env", token+" again")
		p.say("patched")
		p.with(env).wantPatch("1 file")
		wantEqual(t, "whether the image of "+builder+" has the token", p.layersHold(p.image(), token), false)
	}
}

func TestDevDoesNotBuildAgainWhenALoadFails(t *testing.T) {
	t.Parallel()
	p := newProject(t, "once").inNamespace(newNamespace(t, ""))
	p.write("skaffold.yaml", fmt.Sprintf(`apiVersion: skaffold/v4beta11
kind: Config
build:
  artifacts:
    - image: %s
      custom: {buildCommand: 'echo ran >>../runs; docker build -q -t "$IMAGE" .'}
`, p.name))
	server := startRegistry(t, registryOptions{front: refuseAll})
	d := p.dev(server.flags()...)
	d.await(`^Watching for changes`)
	d.interrupt()
	wantEqual(t, "the command's runs", readFile(t, p.path("../runs")), "ran\n")
}

func refuseAll(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusForbidden)
}
