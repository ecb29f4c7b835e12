//go:build integration && nerdctl

package engines

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func TestNerdctlWithNoDocker(t *testing.T) {
	rig := startNerdctlRig(t)
	t.Run("native", func(t *testing.T) { testBuildAndLoad(t, rig.native(harness.NewProject(t, "one"))) })
	for name, wrapper := range nerdctlWrappers {
		t.Run(name, func(t *testing.T) {
			p := rig.wrapped(harness.NewProject(t, "one"), wrapper)
			testBuildAndLoad(t, p)
			p.With("CONTAINERD_NAMESPACE=other").Try("load", p.Image()).WantStatus(1, "in the namespace other")
			p.Write("devload.yaml", "images: [{name: a, dockerfile: {secrets: [{id: token, env: TOKEN}]}}]")
			p.With("TOKEN=a").Try("build").WantStatus(2, "may not pass on", "`file`")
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

func testBuildAndLoad(t *testing.T, p *harness.Project) {
	t.Helper()
	p.Try("load", "absent:dev").WantStatus(1, `has no image "absent:dev"`)
	built := p.Load("build")
	loaded := p.Load("load", "--nodes", harness.Worker()).Want(t, "loaded", harness.AnyLayers)
	harness.WantEqual(t, "the ID on the node", loaded.Images[0].Nodes[0].ID, built.Images[0].ID)
	p.Say(p.Name)
	p.Run("build")
	p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "loaded", 1)
	p.Write("pod.yaml", "{apiVersion: v1, kind: Pod, spec: {containers: [{image: '"+p.Image()+"'}]}}")
	p.Load("load", "--from-manifests", "pod.yaml", "--nodes", harness.Worker()).Want(t, "present", 0)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), p.Name, harness.Worker())
}

func (r nerdctlRig) testBuildOptions(t *testing.T) {
	p := harness.NewProject(t, "second")
	harness.Output(t, p.Program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id_ed25519"))
	p = r.native(p).With("TOKEN=from-env,")
	p.Write("devload.yaml", strings.ReplaceAll(harness.TwoImages, "NAME", p.Name))
	p.Write("key.txt", "from-file")
	p.Write("api/build/Containerfile", harness.DemandingDockerfile)
	p.Write("api/.dockerignore", "build\n")
	p.Write("api/"+p.Name, "")
	p.Load("build", "--build-arg", "LEVEL=2", "--load", "--nodes", harness.Worker()).
		Want(t, "loaded", harness.AnyLayers)
	harness.WantEachToPrint(t, map[string]string{
		p.Name + "-api:dev": "debug 2 from-env,from-file " + p.Name,
		p.Name + ":v2":      "second",
	})

	p.Write("api/build/Containerfile", "FROM busybox:1.37 AS dev\nRUN exit 3\n")
	harness.WantText(t, p.Try("build", "-o", "json").WantStatus(1).Report().Error, "exit code: 3")
	if images := r.nerdctl(p, "images"); strings.Contains(images, "devload-build") {
		t.Errorf("a build has left its private name:\n%s", images)
	}
}

func (r nerdctlRig) testPlatforms(t *testing.T) {
	p := r.native(harness.NewProject(t, "unused"))
	p.Write("Dockerfile", "FROM scratch\nCOPY dependencies /\n")
	p.Run("build", "--platform=linux/arm64")
	p.Try("load").WantStatus(1, "is for linux/arm64, not for linux/amd64")
	own := p.Load("build").Images[0].ID
	p.Run("build", "--platform=linux/arm64,linux/amd64")
	loaded := p.Load("load", "--nodes", harness.Worker()).Want(t, "loaded", 1)
	harness.WantEqual(t, "the ID on the node", loaded.Images[0].Nodes[0].ID, own)
}

func (r nerdctlRig) testNamespaces(t *testing.T) {
	p := r.native(harness.NewProject(t, "in another namespace"))
	elsewhere := p.With("CONTAINERD_NAMESPACE=elsewhere")
	elsewhere.Run("build")
	first := p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "loaded", harness.AnyLayers)

	p.Say("in the default namespace")
	p.Run("build")
	p.Try("load", p.Image()).WantStatus(2, "different images", "in default", "in elsewhere", "CONTAINERD_NAMESPACE")
	harness.WantEqual(t, "the chosen namespace's ID",
		elsewhere.Load("load", p.Image(), "--nodes", harness.Worker()).Images[0].ID, first.Images[0].ID)
	// The last build is known by its ID.
	p.Load("load", "--nodes", harness.Worker()).Want(t, "loaded", 1)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "in the default namespace", harness.Worker())

	elsewhere.Run("build")
	p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "present", 0)
}

func (r nerdctlRig) testMovedTag(t *testing.T) {
	p := r.native(harness.NewProject(t, "mine"))
	built := p.Load("build")
	r.nerdctl(p, "tag", p.Image(), p.Name+":kept")
	r.nerdctl(p, "tag", lab.BaseImage, p.Image())
	loaded := p.Run("load", "--nodes", harness.Worker(), "-o", "json").
		WantStatus(0, "is not what `devload build` last made").Report()
	harness.WantEqual(t, "the ID", loaded.Images[0].Nodes[0].ID, built.Images[0].ID)
	r.nerdctl(p, "rmi", p.Name+":kept")
	p.Try("load").WantStatus(1, "last build is gone")
}

func (r nerdctlRig) testStoppedDocker(t *testing.T) {
	p := r.native(harness.NewProject(t, "perhaps stale"))
	p.Run("build")
	p = p.With("PATH=" + r.programs + ":" + os.Getenv("PATH"))
	p.Try("load", p.Image()).WantStatus(1, "cannot reach the Docker engine", "DEVLOAD_ENGINE=nerdctl")
	p.With("DEVLOAD_ENGINE=nerdctl").Load("load", p.Image(), "--nodes", harness.Worker()).
		Want(t, "loaded", harness.AnyLayers)
}

// In Rancher Desktop and colima, a load leaves the name in k8s.io, beside the namespace of the build.
func (r nerdctlRig) testSharedContainerd(t *testing.T) {
	p := harness.NewProject(t, "one")
	nodeRoot := "/proc/" + harness.Docker(t, "inspect", "--format={{.State.Pid}}", harness.Worker()) + "/root"
	socket := relaySocket(t, nodeRoot+"/run/containerd/containerd.sock")
	p = withOnly(p, r.programs).With(r.settings(t, socket, p.Name)...)
	for _, message := range []string{"one", p.Name} {
		p.Say(message)
		p.Run("build")
		p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "loaded", harness.AnyLayers)
	}
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), p.Name, harness.Worker())
	p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "present", 0)

	// The other namespace's image is now the older one, so it must not win unasked.
	p.Say("built in k8s.io")
	p.With("CONTAINERD_NAMESPACE=k8s.io").Run("build", "--load", "--nodes", harness.Worker())
	p.Try("load", p.Image(), "--nodes", harness.Worker()).WantStatus(2, "different images", "in k8s.io")
	p.Run("load", p.FreshArchive(), "--as", p.Image(), "--nodes", harness.Worker())
	p.Try("load", p.Image(), "--nodes", harness.Worker()).WantStatus(2, "different images", "in k8s.io")
}

func (r nerdctlRig) testGoBase(t *testing.T) {
	p := r.native(harness.ExampleProject(t, "hello-go"))
	p.Write("devload.yaml", "images: [{name: "+p.Name+", go: {base: "+lab.BaseImage+"}}]")
	p.Run("build", "--load", "--nodes", harness.Worker())
	withShell := harness.Pod{
		Node: harness.Worker(), Image: p.Image(),
		Command: []string{"sh", "-c", "/go-app/" + p.Name},
	}
	harness.WantEqual(t, "the output", harness.LogsOf(t, harness.Lab.Cluster, withShell.Start(t, harness.Lab.Cluster)),
		"Hello from Go!")
}

func (r nerdctlRig) testDev(t *testing.T) {
	p := r.native(harness.NewProject(t, "one"))
	d := p.Dev("--nodes", harness.Worker())
	d.Await("  no workload  total ")
	p.Say(p.Name)
	d.Await("  no workload  total ")
	d.Interrupt()
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), p.Name, harness.Worker())
}
