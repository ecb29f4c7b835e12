//go:build integration && nerdctl

package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
)

func TestNerdctlWithNoDocker(t *testing.T) {
	rig := startNerdctlRig(t)
	t.Run("native", func(t *testing.T) { testBuildAndLoad(t, rig.native(newProject(t, "one"))) })
	for name, wrapper := range nerdctlWrappers {
		t.Run(name, func(t *testing.T) {
			p := rig.wrapped(newProject(t, "one"), wrapper)
			testBuildAndLoad(t, p)
			p.with("CONTAINERD_NAMESPACE=other").try("load", p.image()).wantStatus(1, "in the namespace other")
			p.write("devload.yaml", "images: [{name: a, dockerfile: {secrets: [{id: token, env: TOKEN}]}}]")
			p.with("TOKEN=a").try("build").wantStatus(2, "may not pass on", "`file`")
		})
	}
	t.Run("options", rig.testBuildOptions)
	t.Run("platforms", rig.testPlatforms)
	t.Run("namespaces", rig.testNamespaces)
	t.Run("moved-tag", rig.testMovedTag)
	t.Run("stopped-docker", rig.testStoppedDocker)
	t.Run("cluster-on-the-same-containerd", rig.testSharedContainerd)
	t.Run("go-base", rig.testGoBase)
	t.Run("dev", rig.testDev)
}

func testBuildAndLoad(t *testing.T, p *project) {
	t.Helper()
	p.try("load", "absent:dev").wantStatus(1, `has no image "absent:dev"`)
	built := p.load("build")
	loaded := p.load("load", "--nodes", worker()).want(t, "loaded", anyLayers)
	wantEqual(t, "the ID on the node", loaded.Images[0].Nodes[0].ID, built.Images[0].ID)
	p.say(p.name)
	p.run("build")
	p.load("load", p.image(), "--nodes", worker()).want(t, "loaded", 1)
	p.write("pod.yaml", "{apiVersion: v1, kind: Pod, spec: {containers: [{image: '"+p.image()+"'}]}}")
	p.load("load", "--from-manifests", "pod.yaml", "--nodes", worker()).want(t, "present", 0)
	wantPodsToPrint(t, theLab.Cluster, p.image(), p.name, worker())
}

func (r nerdctlRig) testBuildOptions(t *testing.T) {
	p := newProject(t, "second")
	output(t, p.program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id_ed25519"))
	p = r.native(p).with("TOKEN=from-env,")
	p.write("devload.yaml", strings.ReplaceAll(twoImages, "NAME", p.name))
	p.write("key.txt", "from-file")
	p.write("api/build/Containerfile", demandingDockerfile)
	p.write("api/.dockerignore", "build\n")
	p.write("api/"+p.name, "")
	p.load("build", "--build-arg", "LEVEL=2", "--load", "--nodes", worker()).want(t, "loaded", anyLayers)
	wantEachToPrint(t, map[string]string{
		p.name + "-api:dev": "debug 2 from-env,from-file " + p.name,
		p.name + ":v2":      "second",
	})

	p.write("api/build/Containerfile", "FROM busybox:1.37 AS dev\nRUN exit 3\n")
	wantText(t, p.try("build", "-o", "json").wantStatus(1).report().Error, "exit code: 3")
	if images := r.nerdctl(p, "images"); strings.Contains(images, "devload-build") {
		t.Errorf("a build has left its private name:\n%s", images)
	}
}

func (r nerdctlRig) testPlatforms(t *testing.T) {
	p := r.native(newProject(t, "unused"))
	p.write("Dockerfile", "FROM scratch\nCOPY dependencies /\n")
	p.run("build", "--platform=linux/arm64")
	p.try("load").wantStatus(1, "is for linux/arm64, not for linux/amd64")
	own := p.load("build").Images[0].ID
	p.run("build", "--platform=linux/arm64,linux/amd64")
	loaded := p.load("load", "--nodes", worker()).want(t, "loaded", 1)
	wantEqual(t, "the ID on the node", loaded.Images[0].Nodes[0].ID, own)
}

func (r nerdctlRig) testNamespaces(t *testing.T) {
	p := r.native(newProject(t, "in another namespace"))
	elsewhere := p.with("CONTAINERD_NAMESPACE=elsewhere")
	elsewhere.run("build")
	first := p.load("load", p.image(), "--nodes", worker()).want(t, "loaded", anyLayers)

	p.say("in the default namespace")
	p.run("build")
	p.try("load", p.image()).wantStatus(2, "different images", "in default", "in elsewhere", "CONTAINERD_NAMESPACE")
	wantEqual(t, "the chosen namespace's ID",
		elsewhere.load("load", p.image(), "--nodes", worker()).Images[0].ID, first.Images[0].ID)
	// The last build is known by its ID.
	p.load("load", "--nodes", worker()).want(t, "loaded", 1)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "in the default namespace", worker())

	elsewhere.run("build")
	p.load("load", p.image(), "--nodes", worker()).want(t, "present", 0)
}

func (r nerdctlRig) testMovedTag(t *testing.T) {
	p := r.native(newProject(t, "mine"))
	built := p.load("build")
	r.nerdctl(p, "tag", p.image(), p.name+":kept")
	r.nerdctl(p, "tag", lab.BaseImage, p.image())
	loaded := p.run("load", "--nodes", worker(), "-o", "json").
		wantStatus(0, "is not what `devload build` last made").report()
	wantEqual(t, "the ID", loaded.Images[0].Nodes[0].ID, built.Images[0].ID)
	r.nerdctl(p, "rmi", p.name+":kept")
	p.try("load").wantStatus(1, "last build is gone")
}

func (r nerdctlRig) testStoppedDocker(t *testing.T) {
	p := r.native(newProject(t, "perhaps stale"))
	p.run("build")
	p = p.with("PATH=" + r.programs + ":" + os.Getenv("PATH"))
	p.try("load", p.image()).wantStatus(1, "cannot reach the Docker engine", "DEVLOAD_ENGINE=nerdctl")
	p.with("DEVLOAD_ENGINE=nerdctl").load("load", p.image(), "--nodes", worker()).want(t, "loaded", anyLayers)
}

// In Rancher Desktop and colima, a load leaves the name in k8s.io, beside the namespace of the build.
func (r nerdctlRig) testSharedContainerd(t *testing.T) {
	p := newProject(t, "one")
	nodeRoot := "/proc/" + docker(t, "inspect", "--format={{.State.Pid}}", worker()) + "/root"
	socket := relaySocket(t, nodeRoot+"/run/containerd/containerd.sock")
	p = p.withOnly(r.programs).with(r.settings(t, socket, p.name)...)
	for _, message := range []string{"one", p.name} {
		p.say(message)
		p.run("build")
		p.load("load", p.image(), "--nodes", worker()).want(t, "loaded", anyLayers)
	}
	wantPodsToPrint(t, theLab.Cluster, p.image(), p.name, worker())
	p.load("load", p.image(), "--nodes", worker()).want(t, "present", 0)

	// The other namespace's image is now the older one, so it must not win unasked.
	p.say("built in k8s.io")
	p.with("CONTAINERD_NAMESPACE=k8s.io").run("build", "--load", "--nodes", worker())
	p.try("load", p.image(), "--nodes", worker()).wantStatus(2, "different images", "in k8s.io")
	p.run("load", p.freshArchive(), "--as", p.image(), "--nodes", worker())
	p.try("load", p.image(), "--nodes", worker()).wantStatus(2, "different images", "in k8s.io")
}

func (r nerdctlRig) testGoBase(t *testing.T) {
	p := r.native(exampleProject(t, "hello-go"))
	p.write("devload.yaml", "images: [{name: "+p.name+", go: {base: "+lab.BaseImage+"}}]")
	p.run("build", "--load", "--nodes", worker())
	withShell := pod{node: worker(), image: p.image(), command: []string{"sh", "-c", "/go-app/" + p.name}}
	wantEqual(t, "the output", logsOf(t, theLab.Cluster, withShell.start(t, theLab.Cluster)), "Hello from Go!")
}

func (r nerdctlRig) testDev(t *testing.T) {
	p := r.native(newProject(t, "one"))
	d := p.dev("--nodes", worker())
	d.await("  no workload  total ")
	p.say(p.name)
	d.await("  no workload  total ")
	d.interrupt()
	wantPodsToPrint(t, theLab.Cluster, p.image(), p.name, worker())
}
