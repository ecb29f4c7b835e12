//go:build integration

package link

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

// wantLoadedByDevload finds the content reference, which no other loader makes.
func wantLoadedByDevload(t *testing.T, node, repository string) {
	t.Helper()
	harness.WantText(t, harness.OnNode(t, node, "ctr -n k8s.io images ls -q | grep -F "+repository+":"), "devload-")
}

func TestTiltThroughTheLink(t *testing.T) {
	harness.Parallel(t)
	p, namespace := harness.ExampleProject(t, "tilt").Linked(), harness.NewNamespace(t, "")
	message := p.Greet()
	manifest := strings.ReplaceAll(harness.ReadFile(t, p.Path("deployment.yaml")), "tilt-hello", p.Name)
	p.Write("deployment.yaml", manifest)
	p.Write("Tiltfile", fmt.Sprintf("docker_build(%q, '.')\nk8s_yaml('deployment.yaml')\n", p.Name))
	p.RunTilt(namespace)
	harness.WantLivePodsToPrint(t, harness.Lab.Cluster, namespace, 1, message)
	wantLoadedByDevload(t, harness.Worker(), p.Name)
}

func TestMakefileThroughTheLink(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "from make").Linked()
	// These are the lines of a project that kubebuilder has scaffolded.
	p.Write("Makefile", "KIND ?= kind\nload:\n\tdocker build -t $(IMG) .\n"+
		"\t$(KIND) load docker-image $(IMG) --name $(KIND_CLUSTER)\n")
	p.Shell(fmt.Sprintf("make IMG=%s KIND_CLUSTER=%s", p.Image(), harness.Lab.Cluster.Name)).WantStatus(0)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "from make", harness.Lab.Cluster.Nodes...)
	wantLoadedByDevload(t, harness.Worker(), p.Name)

	p.Say("from an archive")
	p.Shell("docker build -t " + p.Image() + " . && docker save -o saved " + p.Image()).WantStatus(0)
	p = p.With("KIND_CLUSTER_NAME="+harness.Lab.Cluster.Name, "KUBECONFIG=/nonexistent")
	quiet := p.Shell("kind -q load image-archive saved --nodes " + harness.Worker()).WantStatus(0)
	harness.WantEqual(t, "what a quiet load prints", quiet.Stdout+quiet.Stderr, "")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "from an archive", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "from make", harness.Lab.Cluster.Nodes[0])

	harness.WantText(t, p.Shell("kind get clusters").WantStatus(0).Stdout, harness.Lab.Cluster.Name)
	p.Shell("kind load docker-image absent:1").WantStatus(1, "devload:", "absent:1")
	p.Shell("kind load docker-image --novel "+p.Image()).WantStatus(1, "ERROR: unknown flag: --novel")
	p.Try("load", "docker-image", p.Image()).WantStatus(2, "`devload kind load docker-image "+p.Image()+"`")
}

func TestKindMakesAClusterThroughTheLink(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p, name := harness.NewProject(t, "in a new cluster").Linked(), harness.Unique("linked")
	p = p.With("KUBECONFIG=" + p.Kubeconfig())
	p.Write("../kind.yaml", lab.KindConfig())
	t.Cleanup(func() { harness.Check(t, lab.DescribeCluster(name, 0, p.Kubeconfig()).Delete(t.Context())) })
	create := fmt.Sprintf("kind create cluster --config ../kind.yaml --image %s --name %s", lab.NodeImage, name)
	p.Shell(create).WantStatus(0, "Creating cluster")
	harness.WantText(t, p.Shell("kind get clusters").Stdout, name)
	p.Shell(fmt.Sprintf("docker build -t %s . && kind load docker-image %[1]s -n %s", p.Image(), name)).WantStatus(0)
	wantLoadedByDevload(t, name+"-control-plane", p.Name)
}

// minikube's profile is the name of its context, whatever made the cluster.
func TestMinikubesCommandLine(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "from the engine").Linked("minikube").
		With("MINIKUBE_PROFILE=" + harness.Lab.Cluster.Context)
	server := harness.StartRegistry(t, harness.RegistryOptions{})
	remote := strings.Replace(server.Publish(harness.NewProject(t, "from a registry")), server.Host, server.Backend, 1)
	p.Shell("docker build -t " + p.Image() + " .").WantStatus(0)
	p.Shell("minikube image load --daemon "+remote).WantStatus(1, remote)
	withMinikube := p.WithPrograms(os.Getenv("PATH"), map[string]string{"minikube": "exit 9"})
	withMinikube.Try("minikube", "image", "load", p.Image()).WantStatus(9, "is a kind cluster, and not minikube's")
	p.Shell("minikube image load "+p.Image()+" "+remote).WantStatus(0, "there is no minikube here")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "from the engine", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, remote, "from a registry", harness.Worker())
	p.Shell("minikube status").WantStatus(127, "no real minikube")
}

func TestMinikubeBehindItsLink(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	r := harness.StartReplica(t, replica.Options{Product: replica.Minikube, Nodes: []replica.NodeOptions{{}}})
	node := r.Nodes[0].Name

	t.Run("an export gets the blobs that a delta left out", func(t *testing.T) {
		p := harness.NewLargeProject(t, "one").With("KUBECONFIG=" + r.Kubeconfig)
		// minikube's pkg/minikube/cruntime/containerd.go saves an image with ctr.
		export := fmt.Sprintf(`[ "$2" = save ] && exec docker exec %s ctr -n k8s.io images export --local - %s`,
			node, p.FullName())
		p = p.WithPrograms(os.Getenv("PATH"), map[string]string{"minikube": export})
		save := fmt.Sprintf(`"$%s" minikube image save -p %s %s - | tar -t`, lab.BinaryVariable, r.Context, p.Image())
		harness.AfterADelta(p, node)
		harness.WantText(t, p.Shell(save).WantStatus(0).Stdout, "index.json")

		t.Log("a newer build stays off the node")
		p.Say("three")
		p.Run("build")
		p.Shell(save).WantStatus(0)
		harness.WantPodsToPrint(t, r, p.Image(), "two", node)
	})
	t.Run("a remote node is the real tool's to load", func(t *testing.T) {
		profiles := fmt.Sprintf(`{"valid":[{"Name":%q,"Config":{"Driver":"ssh"}}]}`, r.Name)
		// The node is not in this engine, and only minikube's shell leads to it.
		other := harness.StartEngine(t, lab.EngineOptions{})
		p := harness.EmptyProject(t).With("KUBECONFIG="+r.Kubeconfig, "DEVLOAD_NODE_ENGINE="+other.Host)
		p = p.WithPrograms(os.Getenv("PATH"), map[string]string{
			"minikube": `[ "$1 $2" != 'profile list' ] || exec echo '` + profiles + "'\n" +
				`[ "$1 $2" != 'image load' ] || exec echo real` + "\n" + harness.FakeVMShell(r, harness.MinikubeSSH(r)),
		})
		loaded := p.Run("minikube", "image", "load", "-p", r.Context, p.FreshArchive())
		harness.WantText(t, loaded.Stdout, "real\n")
		harness.WantText(t, loaded.Stderr, "may be production")
	})
}
