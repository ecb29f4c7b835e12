//go:build integration

package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

// linked changes nothing but PATH.
func (p *project) linked(tools ...string) *project {
	p.t.Helper()
	folder := p.t.TempDir()
	p.run(append([]string{"link", folder}, tools...)...)
	return p.with("PATH=" + folder + ":" + os.Getenv("PATH"))
}

// wantLoadedByDevload finds the content reference, which no other loader makes.
func wantLoadedByDevload(t *testing.T, node, repository string) {
	t.Helper()
	wantText(t, onNode(t, node, "ctr -n k8s.io images ls -q | grep -F "+repository+":"), "devload-")
}

func TestTiltThroughTheLink(t *testing.T) {
	t.Parallel()
	p, namespace := exampleProject(t, "tilt").linked(), newNamespace(t, "")
	message := p.greet()
	manifest := strings.ReplaceAll(readFile(t, p.path("deployment.yaml")), "tilt-hello", p.name)
	p.write("deployment.yaml", manifest)
	p.write("Tiltfile", fmt.Sprintf("docker_build(%q, '.')\nk8s_yaml('deployment.yaml')\n", p.name))
	p.runTilt(namespace)
	wantLivePodsToPrint(t, theLab.Cluster, namespace, 1, message)
	wantLoadedByDevload(t, worker(), p.name)
}

func TestMakefileThroughTheLink(t *testing.T) {
	t.Parallel()
	p := newProject(t, "from make").linked()
	// These are the lines of a project that kubebuilder has scaffolded.
	p.write("Makefile", "KIND ?= kind\nload:\n\tdocker build -t $(IMG) .\n"+
		"\t$(KIND) load docker-image $(IMG) --name $(KIND_CLUSTER)\n")
	p.shell(fmt.Sprintf("make IMG=%s KIND_CLUSTER=%s", p.image(), theLab.Cluster.Name)).wantStatus(0)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "from make", theLab.Cluster.Nodes...)
	wantLoadedByDevload(t, worker(), p.name)

	p.say("from an archive")
	p.shell("docker build -t " + p.image() + " . && docker save -o saved " + p.image()).wantStatus(0)
	p = p.with("KIND_CLUSTER_NAME="+theLab.Cluster.Name, "KUBECONFIG=/nonexistent")
	quiet := p.shell("kind -q load image-archive saved --nodes " + worker()).wantStatus(0)
	wantEqual(t, "what a quiet load prints", quiet.stdout+quiet.stderr, "")
	wantPodsToPrint(t, theLab.Cluster, p.image(), "from an archive", worker())
	wantPodsToPrint(t, theLab.Cluster, p.image(), "from make", theLab.Cluster.Nodes[0])

	wantText(t, p.shell("kind get clusters").wantStatus(0).stdout, theLab.Cluster.Name)
	p.shell("kind load docker-image absent:1").wantStatus(1, "devload:", "absent:1")
	p.shell("kind load docker-image --novel "+p.image()).wantStatus(1, "ERROR: unknown flag: --novel")
	p.try("load", "docker-image", p.image()).wantStatus(2, "`devload kind load docker-image "+p.image()+"`")
}

func TestKindMakesAClusterThroughTheLink(t *testing.T) {
	t.Parallel()
	p, name := newProject(t, "in a new cluster").linked(), unique("linked")
	p = p.with("KUBECONFIG=" + p.kubeconfig())
	p.write("../kind.yaml", lab.KindConfig())
	t.Cleanup(func() { check(t, lab.DescribeCluster(name, 0, p.kubeconfig()).Delete(t.Context())) })
	create := fmt.Sprintf("kind create cluster --config ../kind.yaml --image %s --name %s", lab.NodeImage, name)
	p.shell(create).wantStatus(0, "Creating cluster")
	wantText(t, p.shell("kind get clusters").stdout, name)
	p.shell(fmt.Sprintf("docker build -t %s . && kind load docker-image %[1]s -n %s", p.image(), name)).wantStatus(0)
	wantLoadedByDevload(t, name+"-control-plane", p.name)
}

// minikube's profile is the name of its context, whatever made the cluster.
func TestMinikubesCommandLine(t *testing.T) {
	t.Parallel()
	p := newProject(t, "from the engine").linked("minikube").with("MINIKUBE_PROFILE=" + theLab.Cluster.Context)
	server := startRegistry(t, registryOptions{})
	remote := strings.Replace(server.publish(newProject(t, "from a registry")), server.host, server.backend, 1)
	p.shell("docker build -t " + p.image() + " .").wantStatus(0)
	p.shell("minikube image load --daemon "+remote).wantStatus(1, remote)
	withMinikube := p.withPrograms(os.Getenv("PATH"), map[string]string{"minikube": "exit 9"})
	withMinikube.try("minikube", "image", "load", p.image()).wantStatus(9, "is a kind cluster, and not minikube's")
	p.shell("minikube image load "+p.image()+" "+remote).wantStatus(0, "there is no minikube here")
	wantPodsToPrint(t, theLab.Cluster, p.image(), "from the engine", worker())
	wantPodsToPrint(t, theLab.Cluster, remote, "from a registry", worker())
	p.shell("minikube status").wantStatus(127, "no real minikube")
}

func TestMinikubeBehindItsLink(t *testing.T) {
	t.Parallel()
	r := startReplica(t, replica.Options{Product: replica.Minikube, Nodes: []replica.NodeOptions{{}}})
	node := r.Nodes[0].Name

	t.Run("an export gets the blobs that a delta left out", func(t *testing.T) {
		p := newLargeProject(t, "one").with("KUBECONFIG=" + r.Kubeconfig)
		// minikube's pkg/minikube/cruntime/containerd.go saves an image with ctr.
		export := fmt.Sprintf(`[ "$2" = save ] && exec docker exec %s ctr -n k8s.io images export --local - %s`,
			node, p.fullName())
		p = p.withPrograms(os.Getenv("PATH"), map[string]string{"minikube": export})
		save := fmt.Sprintf(`"$%s" minikube image save -p %s %s - | tar -t`, lab.BinaryVariable, r.Context, p.image())
		afterADelta(p, node)
		wantText(t, p.shell(save).wantStatus(0).stdout, "index.json")

		t.Log("a newer build stays off the node")
		p.say("three")
		p.run("build")
		p.shell(save).wantStatus(0)
		wantPodsToPrint(t, r, p.image(), "two", node)
	})
	t.Run("a remote node is the real tool's to load", func(t *testing.T) {
		profiles := fmt.Sprintf(`{"valid":[{"Name":%q,"Config":{"Driver":"ssh"}}]}`, r.Name)
		// The node is not in this engine, and only minikube's shell leads to it.
		other, err := theLab.StartEngine(t.Context(), lab.EngineOptions{})
		check(t, err)
		t.Cleanup(func() { check(t, other.Stop()) })
		p := emptyProject(t).with("KUBECONFIG="+r.Kubeconfig, "DEVLOAD_NODE_ENGINE="+other.Host)
		p = p.withPrograms(os.Getenv("PATH"), map[string]string{
			"minikube": `[ "$1 $2" != 'profile list' ] || exec echo '` + profiles + "'\n" +
				`[ "$1 $2" != 'image load' ] || exec echo real` + "\n" + vmStandIn(r, minikubeSSH(r)),
		})
		loaded := p.run("minikube", "image", "load", "-p", r.Context, p.freshArchive())
		wantText(t, loaded.stdout, "real\n")
		wantText(t, loaded.stderr, "may be production")
	})
}
