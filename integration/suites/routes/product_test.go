//go:build integration

package routes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/replica"
)

// The tests of this file are about what one product does differently from the others.

func asRoot(t *testing.T, node *replica.Node, script string) string {
	t.Helper()
	return harness.Output(t, node.Command(t.Context(), replica.Root, "sh", "-ec", script))
}

// testK3dAsItShips is what a new user of k3d does, with no flag.
func testK3dAsItShips(t *testing.T, r *replica.Replica) {
	t.Helper()
	node := r.Nodes[0]
	harness.WantText(t, asRoot(t, node, "! k3s ctr version 2>&1"), "No help topic for 'ctr'")
	if node.Container == node.Name || !strings.EqualFold(node.Container, node.Name) {
		t.Fatalf("the container %s should differ from the node %s by its capitals", node.Container, node.Name)
	}
	p := harness.NewProject(t, "on k3d").With("KUBECONFIG=" + r.Kubeconfig)
	p.Run("build")
	p.Run("load")
	harness.WantPodsToPrint(t, r, p.Image(), "on k3d", nodeNames(r)...)

	p.Say("never run")
	superseded := p.Load("build", "--load").Images[0].Ref
	p.Say("again")
	p.Run("build", "--load")
	harness.WantText(t, p.Run("prune").Stdout, strings.TrimPrefix(superseded, "docker.io/library/"))
	harness.WantPodsToPrint(t, r, p.Image(), "again", nodeNames(r)...)
}

// restricted returns a user who may do nothing but list nodes and these other resources.
func restricted(t *testing.T, r *replica.Replica, resources ...string) *harness.Project {
	t.Helper()
	name := harness.Unique("user")
	harness.Kubectl(t, r, "create", "clusterrole", name, "--verb=get,list",
		"--resource="+strings.Join(append(resources, "nodes"), ","))
	harness.Kubectl(t, r, "create", "clusterrolebinding", name, "--clusterrole", name, "--user", name)
	p := beside(t, r)
	p.Write("kubeconfig", strings.Replace(harness.ReadFile(t, r.Kubeconfig), "user: {", "user: {as: "+name+", ", 1))
	return p.With("KUBECONFIG=" + p.Path("kubeconfig"))
}

// The user may not list pods, so only the cluster's CA can show that SSH has reached the right node.
func testWorkerIsKnownByItsCA(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := restricted(t, r)
	p.Load(append(harness.BySSH.Flags(r), "load", p.FreshArchive(), "--nodes", r.Nodes[1].Name)...).Want(t, "loaded", 1)
}

func pushByPlainHTTP(r *replica.Replica, server *harness.RegistryServer) []string {
	return []string{
		"build", "--load", "--via=registry", "--registry", server.Host, "--registry-plain-http",
		"--nodes", r.Nodes[0].Name, "--allow-context", r.Context, "--ssh-user", string(replica.Admin),
	}
}

// testTrustGoesWhereContainerdLooks needs devload to find the file that sets config_path.
func testTrustGoesWhereContainerdLooks(t *testing.T, r *replica.Replica) {
	t.Helper()
	p, server, node := harness.NewProject(t, "pulled").
		With(r.Environment()...), harness.StartRegistry(t, harness.RegistryOptions{}), r.Nodes[0]
	p.Run(pushByPlainHTTP(r, server)...).
		WantStatus(0, fmt.Sprintf("wrote %s/%s/hosts.toml", node.HostsFolder(), server.Host))
	name := harness.Pod{Node: node.Name, Image: server.Host + "/" + p.Image(), Policy: "Always"}.Start(t, r)
	harness.WantEqual(t, "the output", harness.LogsOf(t, r, name), "pulled")
}

// MicroK8s writes containerd.toml anew at each start: see its microk8s-resources/wrappers/run-containerd-with-args.
func testAdviceNamesTheTemplate(t *testing.T, r *replica.Replica) {
	t.Helper()
	const file = "/var/snap/microk8s/current/args/containerd"
	asRoot(t, r.Nodes[0], "sed -i /config_path/d "+file+".toml")
	defer asRoot(t, r.Nodes[0], "cat "+file+"-template.toml >"+file+".toml")
	p := harness.NewProject(t, "").With(r.Environment()...)
	p.Try(pushByPlainHTTP(r, harness.StartRegistry(t, harness.RegistryOptions{}))...).
		WantStatus(1, "config_path is empty", file+"-template.toml")
}
