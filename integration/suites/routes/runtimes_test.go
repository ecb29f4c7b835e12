//go:build integration

package routes

import (
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// TestNodesWithoutKubelet uses Node objects that the lab writes. None of them is Ready.
func TestNodesWithoutKubelet(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	engine := harness.StartEngine(t, lab.EngineOptions{Store: lab.Classic})
	r := harness.StartReplica(t, replica.Options{Product: replica.Unbranded, Nodes: []replica.NodeOptions{
		{Runtime: replica.CRIO}, {Runtime: replica.Docker, Engine: engine}, {Architecture: "arm64"},
	}})
	crio, dockerd, arm := r.Nodes[0], r.Nodes[1], r.Nodes[2]

	t.Run("detect", func(t *testing.T) {
		found := reconfigured(beside(t, r), r, "rename-context", r.Context, "kind-kind").Detect()
		harness.WantEqual(t, "the type", found.Type, "unknown")
		harness.WantEqual(t, "the nodes",
			found.Nodes[0].Runtime+" "+found.Nodes[1].Runtime+" "+found.Nodes[2].Platform, "cri-o docker linux/arm64")
	})
	t.Run("cri-o", func(t *testing.T) {
		// Without --ulimit, podman raises limits, which root in a sandboxed machine may not.
		start := containers(crio, "podman", "--ulimit=host")
		contract{
			user: beside(t, r), flags: harness.BySSH.Flags(r), nodes: []string{crio.Name},
			start: start, wholeImages: true,
		}.verify(t)
	})
	t.Run("docker", func(t *testing.T) {
		contract{
			user: beside(t, r), flags: harness.BySSH.Flags(r), nodes: []string{dockerd.Name},
			start: containers(dockerd, "docker"), wholeLayers: true,
		}.verify(t)
	})
	t.Run("shared-engine", func(t *testing.T) { testSharedEngine(t, r, dockerd) })
	t.Run("mixed-platforms", func(t *testing.T) { testMixedPlatforms(t, r, crio, arm) })
}

// containers starts images with the node's own engine, in place of a kubelet.
func containers(node *replica.Node, program string, flags ...string) starter {
	return func(t *testing.T, _, image string) func() string {
		t.Helper()
		run := func(args ...string) string {
			command := slices.Concat([]string{"env", "-u", "DOCKER_HOST", program}, args)
			return harness.Output(t, node.Command(t.Context(), replica.Root, command...))
		}
		detached := []string{"run", "--detach", "--pull=never", "--network=none", "--stop-signal=KILL"}
		id := run(slices.Concat(detached, flags, []string{image, "sleep", "600"})...)
		return func() string { return run("exec", id, "sh", "-c", showTexts) }
	}
}

func testSharedEngine(t *testing.T, r *replica.Replica, node *replica.Node) {
	t.Helper()
	p := harness.NewProject(t, "shared").With(r.Environment()...).With("DOCKER_HOST=" + node.Engine.Host)
	p.Run("build", "--platform", "linux/amd64")
	runPod := func(uid string) {
		harness.Output(t, node.Engine.Docker(t.Context(), "run", "--detach", "--network=none", "--stop-signal=KILL",
			"--label", "io.kubernetes.pod.uid="+uid, lab.BaseImage, "sleep", "600"))
	}
	name := harness.Pod{Node: node.Name, Image: lab.BaseImage}.Start(t, r)
	runPod(harness.Unique("of-another-cluster"))
	p.Refused("not-allowed", "load", "--nodes", node.Name)

	runPod(harness.Output(t, r.Kubectl(t.Context(), "get", "pod", name, "--output=jsonpath={.metadata.uid}")))
	wantLogins(t, r, []int{0, 0, 0}, func() {
		ref := p.Load("load", "--nodes", node.Name).Want(t, "present", 0).Images[0].Ref
		harness.WantEqual(t, "the message of the reference", containers(node, "docker")(t, node.Name, ref)(), "shared")
	})
}

func testMixedPlatforms(t *testing.T, r *replica.Replica, amd, arm *replica.Node) {
	t.Helper()
	p := beside(t, r)
	load := append(harness.BySSH.Flags(r), "load", "--nodes", amd.Name+","+arm.Name, "-o", "json")
	nodes := p.Try(append(load, p.FreshArchive())...).
		WantStatus(1, "linux/amd64", "linux/arm64").Report().Images[0].Nodes
	harness.WantEqual(t, "the status of the node that the image does not suit", nodes[1].Status, "failed")

	files := imagetest.Files{}
	both := files.Index(files.Image("amd64", p.Name+"amd64"), files.Image("arm64", p.Name+"arm64"))
	p.Write("both.tar", string(files.Layout(imagetest.Named(p.FullName(), both)).Tar()))
	nodes = p.Run(append(load, "both.tar")...).Report().Want(t, "loaded", 1).Images[0].Nodes
	for i, architecture := range []string{"amd64", "arm64"} {
		config := imagetest.Config(architecture, p.Name+architecture)
		harness.WantEqual(t, "the ID on "+nodes[i].Name, nodes[i].ID, digest.FromBytes(config).String())
	}
}
