//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/integration/lab"
)

func (p *project) wantPatch(files string, flags ...string) {
	p.t.Helper()
	built := p.run(append([]string{"build", "--patch"}, flags...)...)
	wantText(p.t, built.stdout+built.stderr, patchMark+" "+files)
}

func (p *project) wantWholeBuild(reason string, flags ...string) {
	p.t.Helper()
	built := p.run(append([]string{"build", "--patch"}, flags...)...).wantStatus(0, "gets a whole build: "+reason)
	if strings.Contains(built.stdout, patchMark) {
		p.t.Errorf("it was a patch build: %s", built.stdout)
	}
}

func TestPatchBuild(t *testing.T) {
	t.Parallel()
	base, p := emptyProject(t), emptyProject(t)
	base.write("Dockerfile", "FROM "+lab.BaseImage+"\n")
	base.run("build")
	p.write("Dockerfile", "FROM "+base.image()+"\nARG MODE\nWORKDIR /app\nCOPY package.json .\n"+
		"RUN cp package.json installed\nCOPY . .\nCMD [\"cat\", \"installed\", \"message.txt\"]\n")
	p.write("package.json", "one ")
	p.say("whole")
	whole := p.load("build", "--load", "--nodes", worker()).Images[0].ID

	p.say("patched")
	p.wantPatch("1 file")
	wantEqual(t, "the engine's output", docker(t, "run", "--rm", "--network=none", p.image()), "one patched")
	loaded := p.load("load", p.image(), "--nodes", worker()).want(t, "loaded", 1)
	wantEqual(t, "the image of a plain load", p.load("load", "--nodes", worker()).Images[0].ID, loaded.Images[0].ID)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "one patched", worker())

	t.Log("Each patch rests on the whole build, and not on the patch before.")
	layers := func() string { return docker(t, "inspect", "--format={{len .RootFS.Layers}}", p.image()) }
	before := layers()
	p.write("more", "more")
	p.wantPatch("2 files")
	wantEqual(t, "the number of layers", layers(), before)

	t.Log("A plain build is BuildKit's own.")
	p.shell("rm more").wantStatus(0)
	p.say("whole")
	wantEqual(t, "the image", p.load("build").Images[0].ID, whole)

	p.write("package.json", "two ")
	p.wantWholeBuild("package.json is copied before the RUN on line 5")
	p.wantWholeBuild("a build argument has changed", "--build-arg", "MODE=debug")
	p.run("build")
	base.write("Dockerfile", "FROM "+lab.BaseImage+"\nENV NEW=1\n")
	base.run("build")
	p.wantWholeBuild("the image " + base.image() + " has changed")
	p.write("large", noise(3<<20))
	p.wantWholeBuild("with large, the changes since the last whole build pass")
	p.write("Dockerfile", readFile(t, p.path("Dockerfile"))+"ENV A=1\n")
	p.wantWholeBuild("the Dockerfile has changed")
	docker(t, "rmi", p.image())
	p.wantWholeBuild("the engine no longer has")
}

// publishBase leaves an image only in its registry.
func publishBase(t *testing.T, name, lines string) {
	t.Helper()
	base := emptyProject(t)
	base.write("Dockerfile", "FROM "+lab.BaseImage+"\n"+lines)
	base.shell(fmt.Sprintf("docker build -q -t %s . && docker push %[1]s && docker rmi %[1]s", name)).wantStatus(0)
}

func TestPatchBuildOnABaseInARegistry(t *testing.T) {
	t.Parallel()
	name := runDistribution(t, nil) + "/" + unique("base") + ":v1"
	publishBase(t, name, "WORKDIR /srv\n")
	p := emptyProject(t)
	p.write("Dockerfile", "FROM "+name+"\nRUN --mount=type=cache,target=$HOME/.cache true\nCOPY message.txt .\n")
	p.say("whole")
	p.run("build")
	p.say("patched")
	p.wantPatch("1 file")
	message := docker(t, "run", "--rm", "--network=none", p.image(), "cat", "/srv/message.txt")
	wantEqual(t, "the file", message, "patched")

	publishBase(t, name, "ONBUILD COPY message.txt /\nONBUILD RUN cp /message.txt /seen\n")
	p.wantWholeBuild("the image " + name + " has changed in its registry")
	p.say("again")
	p.wantWholeBuild("a base image has ONBUILD instructions")
}

func TestPatchBuildChecksABaseInANamedContext(t *testing.T) {
	t.Parallel()
	var isDown atomic.Bool
	backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: runDistribution(t, nil)})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Only devload's question fails, so that the whole build can still succeed.
		if isDown.Load() && strings.Contains(r.UserAgent(), "devload") {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	name := front.Listener.Addr().String() + "/" + unique("base") + ":v1"
	publishBase(t, name, "ENV V=1\n")
	p := emptyProject(t)
	p.write("devload.yaml", "images: [{name: "+p.name+", dockerfile: {contexts: {base: 'docker-image://"+name+"'}}}]")
	p.write("Dockerfile", "FROM base\nCOPY message.txt /\n")
	p.say("whole")
	p.run("build")
	p.say("patched")
	p.wantPatch("1 file")

	publishBase(t, name, "ENV V=2\n")
	p.wantWholeBuild("the image " + name + " has changed in its registry")
	p.say("again")
	isDown.Store(true)
	p.wantPatch("1 file", "--offline")
	p.wantWholeBuild("the registry does not say whether " + name + " has changed, and only --offline patches")
}

func TestPatchBuildInOtherEngines(t *testing.T) {
	t.Parallel()
	for _, options := range []lab.EngineOptions{
		{Version: lab.Docker20, Store: lab.Classic},
		{Version: lab.Docker29, Store: lab.Classic},
		{Version: lab.Docker26, Store: lab.Containerd},
	} {
		t.Run(string(options.Version), func(t *testing.T) {
			engine, err := theLab.StartEngine(t.Context(), options)
			check(t, err)
			t.Cleanup(func() { _ = engine.Stop() })
			p := emptyProject(t).with("DOCKER_HOST="+engine.Host, "DEVLOAD_NODE_ENGINE="+theLab.Engine.Host)
			p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY --chown=7:8 . /app\n"+
				`CMD ["sh", "-c", "cat /app/*.txt; stat -c %u:%g /app /app/*.txt"]`+"\n")
			p.say("whole")
			p.write("gone.txt", "gone\n")
			p.run("build")
			p.shell("rm gone.txt").wantStatus(0)
			for _, message := range []string{"first", "second"} {
				p.say(message)
				p.wantPatch("2 files", "--load", "--nodes", worker())
			}
			const want = "second\n7:8\n7:8"
			inEngine := output(t, engine.Docker(t.Context(), "run", "--rm", "--network=none", p.image()))
			wantEqual(t, "the engine's output", inEngine, want)
			wantPodsToPrint(t, theLab.Cluster, p.image(), want, worker())
		})
	}
}
