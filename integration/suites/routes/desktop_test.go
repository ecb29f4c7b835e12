//go:build integration

package routes

import (
	"fmt"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

func TestDockerDesktopInKubeadmMode(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	engine := harness.StartEngine(t, lab.EngineOptions{})
	r := harness.StartReplica(t, replica.Options{
		Product: replica.DockerDesktop,
		Nodes:   []replica.NodeOptions{{Runtime: replica.Docker, Engine: engine}},
	})
	node := r.Nodes[0]
	user := harness.NewProject(t, "").
		With("KUBECONFIG="+r.Kubeconfig, "DOCKER_HOST="+harness.FakeDesktop(t, engine, "desktop"))
	buildAndLoad := func(t *testing.T, message string) {
		t.Helper()
		p := user.In(t)
		p.Say(message)
		p.Run("build")
		ref := p.Load("load").Want(t, "present", 0).Images[0].Ref
		harness.WantEqual(t, "the message", containers(node, "docker")(t, node.Name, ref)(), message)
	}

	t.Run("before its first pod", func(t *testing.T) { buildAndLoad(t, "early") })

	// This is what its kubelet would do for a new cluster, which has only the pods of kube-system.
	harness.Eventually(t, func() error {
		return r.Kubectl(t.Context(), "-n", "kube-system", "get", "serviceaccount", "default").Run()
	})
	harness.Apply(t, r, "{apiVersion: v1, kind: Pod, metadata: {name: coredns, namespace: kube-system}, "+
		"spec: {nodeName: "+node.Name+", containers: [{name: main, image: dns}]}}")
	uid := harness.Kubectl(t, r, "-n", "kube-system", "get", "pod", "coredns", "--output=jsonpath={.metadata.uid}")
	id := harness.Output(t, engine.Docker(t.Context(), "run", "--detach", "--network=none", "--stop-signal=KILL",
		"--label", "io.kubernetes.pod.uid="+uid, "--label", "io.kubernetes.pod.namespace=kube-system",
		lab.BaseImage, "sleep", "600"))
	harness.Kubectl(t, r, "-n", "kube-system", "patch", "pod", "coredns", "--subresource=status",
		"--type=merge", "--patch",
		fmt.Sprintf(`{"status": {"containerStatuses": [{"name": "main", "containerID": "docker://%s"}]}}`, id))

	t.Run("with only hidden containers", func(t *testing.T) {
		harness.WantEqual(t, "the listing",
			harness.Output(t, user.Program("docker", "ps", "--quiet", "--filter", "id="+id)), "")
		buildAndLoad(t, "hidden")
		harness.WantEqual(t, "the type", user.In(t).Detect().Type, "docker-desktop")
	})
	t.Run("from another Desktop", func(t *testing.T) {
		p := harness.EmptyProject(t).
			With("KUBECONFIG="+r.Kubeconfig, "DOCKER_HOST="+harness.FakeDesktop(t, &harness.Lab.Engine, "desktop"))
		p.Refused("not-allowed", "load", p.FreshArchive()).WantStatus(1, "route engine:", "runs none of its pods")
		p.Try("registry", "up").WantStatus(1, "route engine:", "runs none of its pods", "may be production")
	})
}

func TestDockerDesktopInKindMode(t *testing.T) {
	harness.Parallel(t)
	cluster := harness.Lab.Cluster
	p := harness.EmptyProject(t).With("DOCKER_HOST=" + harness.FakeDesktop(t, &harness.Lab.Engine, cluster.Name))
	harness.WantEqual(t, "the listing",
		harness.Output(t, p.Program("docker", "ps", "--quiet", "--filter", "name="+harness.Worker())), "")

	byContext := p.WithNodesRewritten(cluster.Kubeconfig, "kind://docker/"+cluster.Name+"/", "kind://docker/desktop/")
	harness.WantEqual(t, "the type", byContext.Detect().Type, "docker-desktop")
	loadsAndStarts(t, byContext, cluster, harness.Worker())

	byName := p.Load("load", p.FreshArchive(), "--cluster", "kind/"+cluster.Name).Want(t, "loaded", 1)
	harness.WantEqual(t, "the number of nodes", len(byName.Images[0].Nodes), len(cluster.Nodes))
}
