//go:build integration

package patchbuild

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func wantWholeBuild(p *harness.Project, reason string, flags ...string) {
	p.T.Helper()
	built := p.Run(append([]string{"build", "--patch"}, flags...)...).WantStatus(0, "gets a whole build: "+reason)
	if strings.Contains(built.Stdout, harness.PatchBuildMark) {
		p.T.Errorf("it was a patch build: %s", built.Stdout)
	}
}

func TestPatchBuild(t *testing.T) {
	harness.Parallel(t)
	base, p := harness.EmptyProject(t), harness.EmptyProject(t)
	base.Write("Dockerfile", "FROM "+lab.BaseImage+"\n")
	base.Run("build")
	p.Write("Dockerfile", "FROM "+base.Image()+"\nARG MODE\nWORKDIR /app\nCOPY package.json .\n"+
		"RUN cp package.json installed\nCOPY . .\nCMD [\"cat\", \"installed\", \"message.txt\"]\n")
	p.Write("package.json", "one ")
	p.Say("whole")
	whole := p.Load("build", "--load", "--nodes", harness.Worker()).Images[0].ID

	p.Say("patched")
	p.WantPatchBuild("1 file")
	harness.WantEqual(t, "the engine's output", harness.Docker(t, "run", "--rm", "--network=none", p.Image()),
		"one patched")
	loaded := p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "loaded", 1)
	harness.WantEqual(t, "the image of a plain load", p.Load("load", "--nodes", harness.Worker()).Images[0].ID,
		loaded.Images[0].ID)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "one patched", harness.Worker())

	t.Log("Each patch build rests on the whole build, and not on the patch build before.")
	layers := func() string { return harness.Docker(t, "inspect", "--format={{len .RootFS.Layers}}", p.Image()) }
	before := layers()
	p.Write("more", "more")
	p.WantPatchBuild("2 files")
	harness.WantEqual(t, "the number of layers", layers(), before)

	t.Log("A plain build is BuildKit's own.")
	p.Shell("rm more").WantStatus(0)
	p.Say("whole")
	harness.WantEqual(t, "the image", p.Load("build").Images[0].ID, whole)

	p.Write("package.json", "two ")
	wantWholeBuild(p, "package.json is copied before the RUN on line 5")
	wantWholeBuild(p, "a build argument has changed", "--build-arg", "MODE=debug")
	p.Run("build")
	base.Write("Dockerfile", "FROM "+lab.BaseImage+"\nENV NEW=1\n")
	base.Run("build")
	wantWholeBuild(p, "the image "+base.Image()+" has changed")
	p.Write("large", harness.Noise(3<<20))
	wantWholeBuild(p, "with large, the changes since the last whole build pass")
	p.Write("Dockerfile", harness.ReadFile(t, p.Path("Dockerfile"))+"ENV A=1\n")
	wantWholeBuild(p, "the Dockerfile has changed")
	harness.Docker(t, "rmi", p.Image())
	wantWholeBuild(p, "the engine no longer has")
}

// publishBase leaves an image only in its registry.
func publishBase(t *testing.T, name, lines string) {
	t.Helper()
	base := harness.EmptyProject(t)
	base.Write("Dockerfile", "FROM "+lab.BaseImage+"\n"+lines)
	base.Shell(fmt.Sprintf("docker build -q -t %s . && docker push %[1]s && docker rmi %[1]s", name)).WantStatus(0)
}

func TestPatchBuildOnABaseInARegistry(t *testing.T) {
	harness.Parallel(t)
	name := harness.RunDistribution(t, nil) + "/" + harness.Unique("base") + ":v1"
	publishBase(t, name, "WORKDIR /srv\n")
	p := harness.EmptyProject(t)
	p.Write("Dockerfile", "FROM "+name+"\nRUN --mount=type=cache,target=$HOME/.cache true\nCOPY message.txt .\n")
	p.Say("whole")
	p.Run("build")
	p.Say("patched")
	p.WantPatchBuild("1 file")
	message := harness.Docker(t, "run", "--rm", "--network=none", p.Image(), "cat", "/srv/message.txt")
	harness.WantEqual(t, "the file", message, "patched")

	publishBase(t, name, "ONBUILD COPY message.txt /\nONBUILD RUN cp /message.txt /seen\n")
	wantWholeBuild(p, "the image "+name+" has changed in its registry")
	p.Say("again")
	wantWholeBuild(p, "a base image has ONBUILD instructions")
}

func TestPatchBuildChecksABaseInANamedContext(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	var isDown atomic.Bool
	backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: harness.RunDistribution(t, nil)})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Only devload's question fails, so that the whole build can still succeed.
		if isDown.Load() && strings.Contains(r.UserAgent(), "devload") {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	name := front.Listener.Addr().String() + "/" + harness.Unique("base") + ":v1"
	publishBase(t, name, "ENV V=1\n")
	p := harness.EmptyProject(t)
	p.Write("devload.yaml", "images: [{name: "+p.Name+", dockerfile: {contexts: {base: 'docker-image://"+name+"'}}}]")
	p.Write("Dockerfile", "FROM base\nCOPY message.txt /\n")
	p.Say("whole")
	p.Run("build")
	p.Say("patched")
	p.WantPatchBuild("1 file")

	publishBase(t, name, "ENV V=2\n")
	wantWholeBuild(p, "the image "+name+" has changed in its registry")
	p.Say("again")
	isDown.Store(true)
	p.WantPatchBuild("1 file", "--offline")
	wantWholeBuild(p, "the registry does not say whether "+name+" has changed, and only --offline patches")
}

func TestPatchBuildInOtherEngines(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	for _, options := range []lab.EngineOptions{
		{Version: lab.Docker20, Store: lab.Classic},
		{Version: lab.Docker29, Store: lab.Classic},
		{Version: lab.Docker26, Store: lab.Containerd},
	} {
		t.Run(string(options.Version), func(t *testing.T) {
			engine := harness.StartEngine(t, options)
			p := harness.EmptyProject(t).
				With("DOCKER_HOST="+engine.Host, "DEVLOAD_NODE_ENGINE="+harness.Lab.Engine.Host)
			p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY --chown=7:8 . /app\n"+
				`CMD ["sh", "-c", "cat /app/*.txt; stat -c %u:%g /app /app/*.txt"]`+"\n")
			p.Say("whole")
			p.Write("gone.txt", "gone\n")
			p.Run("build")
			p.Shell("rm gone.txt").WantStatus(0)
			for _, message := range []string{"first", "second"} {
				p.Say(message)
				p.WantPatchBuild("2 files", "--load", "--nodes", harness.Worker())
			}
			const want = "second\n7:8\n7:8"
			inEngine := harness.Output(t, engine.Docker(t.Context(), "run", "--rm", "--network=none", p.Image()))
			harness.WantEqual(t, "the engine's output", inEngine, want)
			harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), want, harness.Worker())
		})
	}
}

func TestAPatchBuildTakesAddAndOtherStages(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(map[string]string{
		"Dockerfile": "FROM " + lab.BaseImage + " AS source\nRUN mkdir /src && echo made >/src/made\n" +
			"COPY --chown=12:34 src /src\nFROM " + lab.BaseImage +
			"\nCOPY --from=source /src /app\nADD lib data /lib/\n",
		"src/page": "NAME", "lib/page": "other", "data": "plain",
	})
	p.Run("build")
	p.WriteAll(map[string]string{"src/page": "second", "lib/new": "new", "data": "still plain"})
	harness.WantText(t, p.Run("build", "--patch").Stdout, harness.PatchBuildMark+" 3 files")
	compareWithBuildKit(p, true, "edits behind an ADD and a stage")

	p.Shell("tar -czf data -C src .").WantStatus(0)
	wantWholeBuild(p, "the ADD on line 6 unpacks data")
	p.Write("data", "plain again")
	wantWholeBuild(p, "the ADD on line 6 may have unpacked data")
	p.Write("src/new", "new")
	wantWholeBuild(p, "src/new is copied into stage source")
}
