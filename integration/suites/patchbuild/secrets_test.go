//go:build integration

package patchbuild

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

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// The tests of this file are about where a patch build may go, since its lower layers keep what was changed or deleted.

// wholeBuildAdvice has the flag, since a project with `patch: true` would otherwise get a patch build again.
const wholeBuildAdvice = "run `devload build --patch=false` first"

// newSecretProject copies its whole folder, which has a token in .env, and prints its message.
func newSecretProject(t *testing.T) (p *harness.Project, token string) {
	t.Helper()
	p, token = harness.EmptyProject(t), harness.Unique("token")
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nLABEL project="+p.Name+"\nCOPY . /app\n"+
		`CMD ["cat", "/app/message.txt"]`+"\n")
	p.Write(".env", token)
	p.Say("whole")
	return p, token
}

// layersHold searches every layer of an image in the engine.
func layersHold(p *harness.Project, image, text string) (found bool) {
	p.T.Helper()
	p.Docker("save", "--output", p.Path("../saved.tar"), image)
	eachMember(p.T, []byte(harness.ReadFile(p.T, p.Path("../saved.tar"))), func(_ *tar.Header, content []byte) {
		stream, err := compression.DecompressStream(bytes.NewReader(content))
		harness.Check(p.T, err)
		defer stream.Close()
		plain, err := io.ReadAll(stream)
		harness.Check(p.T, err)
		found = found || bytes.Contains(plain, []byte(text))
	})
	return found
}

// imagesInEngine counts those of a secret project, with or without a name.
func imagesInEngine(p *harness.Project) int {
	p.T.Helper()
	return len(strings.Fields(p.Docker("images", "--all", "--quiet", "--filter=label=project="+p.Name)))
}

func cacheSize(p *harness.Project) (size int64) {
	p.T.Helper()
	harness.Check(p.T,
		filepath.Walk(p.Path("../cache/devload/images-v1"), func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				size += info.Size()
			}
			return err
		}))
	return size
}

// awaitOnWorker waits until the node's image of the project's name prints this.
func awaitOnWorker(p *harness.Project, message string) {
	p.T.Helper()
	harness.Eventually(p.T, func() error {
		got, err := process.Output(harness.Lab.Engine.Docker(p.T.Context(),
			"exec", harness.Worker(), "ctr", "-n", "k8s.io", "run", "--rm", p.FullName(), harness.Unique("c")))
		if err == nil && got != message {
			err = fmt.Errorf("the node's image prints %q, want %q", got, message)
		}
		return err
	})
}

func TestDevKeepsPatchBuildsOutOfTheEngine(t *testing.T) {
	harness.Parallel(t)
	p, token := newSecretProject(t)
	testDevKeepsPatchBuilds(t, p, token)
}

func testDevKeepsPatchBuilds(t *testing.T, p *harness.Project, token string) {
	t.Helper()
	p = p.InNamespace(harness.NewNamespace(t, ""))
	engineID := func() string { return p.Docker("inspect", "--format={{.Id}}", p.Image()) }
	d := p.Dev("--nodes", harness.Worker())
	d.Await(`  build .*  load `)
	first := engineID()

	t.Log("A deleted file brings a whole build behind the patch build.")
	p.Shell("rm .env").WantStatus(0)
	d.Await(`gets a whole build: \.env is deleted`)
	harness.Eventually(t, func() error {
		if engineID() == first {
			return fmt.Errorf("the engine still has %s", first)
		}
		return nil
	})
	harness.WantEqual(t, "whether the engine's image has the token", layersHold(p, p.Image(), token), false)
	whole := engineID()

	t.Log("Saves change neither the engine nor the size of the cache.")
	const addedSize = 600_000
	p.Write("../added", harness.Noise(addedSize))
	p.Shell("mv ../added .").WantStatus(0)
	for save := range 5 {
		p.SaveByRename("message.txt", fmt.Sprint("save ", save))
		awaitOnWorker(p, fmt.Sprint("save ", save))
	}
	d.Interrupt()
	d.Await(`^.*the engine's image is behind your last save for ` + p.Image() + `; .*` + wholeBuildAdvice)
	harness.WantEqual(t, "the engine's image", engineID(), whole)
	harness.WantEqual(t, "the images in the engine", imagesInEngine(p), 1)
	if size := cacheSize(p); size > 3*addedSize {
		t.Errorf("the cache has grown to %d bytes", size)
	}

	t.Log("Later loads take the last save, also to a node that lacks the lower layers. None pushes it.")
	other := harness.Lab.Cluster.Nodes[2]
	patched := p.Load("load", "--nodes", other).Want(t, "loaded", harness.AnyLayers).Images[0].ID
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "save 4", other)
	harness.WantEqual(t, "the image of its name", p.Load("load", p.Image(), "--nodes", other).Images[0].ID, patched)
	server := harness.StartRegistry(t, harness.RegistryOptions{})
	refused := p.Try(server.Flags("load")...)
	harness.WantText(t, refused.Stderr, "is a patch build", wholeBuildAdvice)
	harness.WantEqual(t, "whether the push failed", refused.Status != 0, true)
	harness.WantEqual(t, "the uploads", server.Take("POST", "/uploads/"), 0)

	t.Log("A later build of Docker's own wins again.")
	p.Shell("rm added; echo whole >message.txt").WantStatus(0)
	p.Docker("build", "--provenance=false", "--quiet", "--tag", p.Image(), ".")
	p.Run("load", p.Image(), "--nodes", other)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "whole", other)
}

func TestASyncedDeletionKeepsThePodAndPurgesTheEngine(t *testing.T) {
	harness.Parallel(t)
	p, token := harness.EmptyProject(t).InNamespace(harness.NewNamespace(t, "")), harness.Unique("token")
	p.Write("app/.env", token)
	s := harness.StartSynced(p, harness.Worker(), "")
	before := s.Containers()
	for _, script := range []string{"rm app/.env", "echo second >app/page"} {
		s.Shell(script).WantStatus(0)
		s.Loop.Await(`  synced 1 file into 1 container`)
		s.Loop.Await(`  ready `)
		harness.WantEqual(t, "whether the engine's image has the token", layersHold(p, p.Image(), token), false)
	}
	s.InContainer("! test -e /app/.env && grep -q second /app/page")
	harness.WantEqual(t, "the containers", s.Containers(), before)
	s.Loop.Interrupt()
}

func TestPatchBuildsDoNotPileUp(t *testing.T) {
	harness.Parallel(t)
	p, _ := newSecretProject(t)
	testPatchBuildsDoNotPileUp(t, p)
}

func testPatchBuildsDoNotPileUp(t *testing.T, p *harness.Project) {
	t.Helper()
	p.Run("build")
	for save := range 3 {
		p.Say(fmt.Sprint("save ", save))
		p.Run("build", "--patch").WantStatus(0, p.Image()+" is a patch build, and not for pushing", wholeBuildAdvice)
		harness.WantEqual(t, "the images in the engine", imagesInEngine(p), 1)
	}
	harness.WantEqual(t, "the engine's output", p.Docker("run", "--rm", "--network=none", p.Image()), "save 2")

	t.Log("A build that the user has named stays.")
	p.Docker("tag", p.Image(), p.Name+":mine")
	for _, message := range []string{"whole again", "and again"} {
		p.Say(message)
		p.Run("build")
	}
	harness.WantEqual(t, "the images in the engine", imagesInEngine(p), 2)
	harness.WantEqual(t, "the named build's output",
		p.Docker("run", "--rm", "--network=none", p.Name+":mine"), "save 2")
}

func TestPatchBuildsOnTheClassicStore(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	engine := harness.StartEngine(t, lab.EngineOptions{Version: lab.Docker29, Store: lab.Classic})
	inEngine := []string{"DOCKER_HOST=" + engine.Host, "DEVLOAD_NODE_ENGINE=" + harness.Lab.Engine.Host}
	p, _ := newSecretProject(t)
	testPatchBuildsDoNotPileUp(t, p.With(inEngine...))
	p, token := newSecretProject(t)
	testDevKeepsPatchBuilds(t, p.With(inEngine...), token)
}

// startClusterInEngine returns an engine that runs a cluster's pods, and the variables that choose both.
func startClusterInEngine(t *testing.T) (_ *lab.Engine, env []string) {
	t.Helper()
	engine := harness.StartEngine(t, lab.EngineOptions{})
	r := harness.StartReplica(t, replica.Options{
		Product: replica.DockerDesktop, Nodes: []replica.NodeOptions{{Runtime: replica.Docker, Engine: engine}},
	})
	return engine, []string{"KUBECONFIG=" + r.Kubeconfig, "DOCKER_HOST=" + harness.FakeDesktop(t, engine, "desktop")}
}

func TestDevBuildsWholeWhereTheClusterRunsInTheEngine(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	_, desktop := startClusterInEngine(t)
	p, token := newSecretProject(t)
	p = p.With(desktop...)
	d := p.Dev()
	d.Await(`  build .*  load `)
	p.SaveByRename(".env", "public")
	d.Await(`  build .*  load `)
	harness.WantEqual(t, "whether the engine's image has the token", layersHold(p, p.Image(), token), false)
	d.Interrupt()
	harness.WantText(t, harness.ReadFile(t, d.Log), "gets a whole build: the cluster runs in your engine")
}

func TestWhatMayBePushedGetsAWholeBuild(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	server := harness.StartRegistry(t, harness.RegistryOptions{})
	pushed := server.Backend + "/" + harness.Unique("app") + ":v1"
	for name, c := range map[string]struct {
		env, flags []string
		reason     string
	}{
		"skaffold": {env: []string{"IMAGE=" + pushed, "PUSH_IMAGE=true", "BUILD_CONTEXT=."}, reason: "not for pushing"},
		"Tilt":     {env: []string{"EXPECTED_REF=" + harness.Unique("app") + ":tilt"}, reason: "not for pushing"},
		"registry": {flags: server.Flags("--load", "--dry-run"), reason: "it goes through a registry"},
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := newSecretProject(t)
			p.Write("devload.yaml", "images: [{name: "+p.Name+", patch: true}]")
			p.Run("build", "--platform=linux/amd64")
			p.Shell("rm .env").WantStatus(0)
			built := p.With(c.env...).Run(append([]string{"build", "--platform=linux/amd64"}, c.flags...)...)
			harness.WantText(t, built.Stderr, "gets a whole build", c.reason)
			harness.WantEqual(t, "whether it was a patch build",
				strings.Contains(built.Stdout, harness.PatchBuildMark), false)
		})
	}
	t.Run("child", func(t *testing.T) {
		p, token := harness.NewFamily(t), harness.Unique("token")
		p.Write("base/text", token)
		p.Run("build")
		p.Write("base/text", "public")
		wantWholeBuild(p, p.Name+"-child:dev is built on it")
		harness.WantEqual(t, "whether the child has the token", layersHold(p, p.Name+"-child:dev", token), false)
	})
}

func TestPodmansIgnoreFileKeepsASecretOutOfDockersImage(t *testing.T) {
	harness.Parallel(t)
	for builder, env := range map[string]string{"buildx": "UNUSED=", "engine": "PATH=/nonexistent"} {
		p, token := newSecretProject(t)
		p.Write(".containerignore", ".env\n")
		p.With(env).Run("build")
		p.Write(".env", token+" again")
		p.Say("patched")
		p.With(env).WantPatchBuild("1 file")
		harness.WantEqual(t, "whether the image of "+builder+" has the token", layersHold(p, p.Image(), token), false)
	}
}

func TestDevDoesNotBuildAgainWhenALoadFails(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "once").InNamespace(harness.NewNamespace(t, ""))
	p.Write("skaffold.yaml", fmt.Sprintf(`apiVersion: skaffold/v4beta11
kind: Config
build:
  artifacts:
    - image: %s
      custom: {buildCommand: 'echo ran >>../runs; docker build -q -t "$IMAGE" .'}
`, p.Name))
	server := harness.StartRegistry(t, harness.RegistryOptions{Front: refuseAll})
	d := p.Dev(server.Flags()...)
	d.Await(`^Watching for changes`)
	d.Interrupt()
	harness.WantEqual(t, "the command's runs", harness.ReadFile(t, p.Path("../runs")), "ran\n")
}

func refuseAll(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusForbidden)
}
