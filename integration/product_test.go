//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab/replica"
)

// The tests of this file are about what one product does differently from the others.

func asRoot(t *testing.T, node *replica.Node, script string) string {
	t.Helper()
	return output(t, node.Command(t.Context(), replica.Root, "sh", "-ec", script))
}

// testK3dAsItShips is what a new user of k3d does, with no flag.
func testK3dAsItShips(t *testing.T, r *replica.Replica) {
	t.Helper()
	node := r.Nodes[0]
	wantText(t, asRoot(t, node, "! k3s ctr version 2>&1"), "No help topic for 'ctr'")
	if node.Container == node.Name || !strings.EqualFold(node.Container, node.Name) {
		t.Fatalf("the container %s should differ from the node %s by its capitals", node.Container, node.Name)
	}
	p := newProject(t, "on k3d").with("KUBECONFIG=" + r.Kubeconfig)
	p.run("build")
	p.run("load")
	wantPodsToPrint(t, r, p.image(), "on k3d", nodeNames(r)...)

	p.say("never run")
	superseded := p.load("build", "--load").Images[0].Ref
	p.say("again")
	p.run("build", "--load")
	wantText(t, p.run("prune").stdout, strings.TrimPrefix(superseded, "docker.io/library/"))
	wantPodsToPrint(t, r, p.image(), "again", nodeNames(r)...)
}

// restricted is a user who may do nothing but list nodes and these other resources.
func restricted(t *testing.T, r *replica.Replica, resources ...string) *project {
	t.Helper()
	name := unique("user")
	kubectl(t, r, "create", "clusterrole", name, "--verb=get,list",
		"--resource="+strings.Join(append(resources, "nodes"), ","))
	kubectl(t, r, "create", "clusterrolebinding", name, "--clusterrole", name, "--user", name)
	p := beside(t, r)
	p.write("kubeconfig", strings.Replace(readFile(t, r.Kubeconfig), "user: {", "user: {as: "+name+", ", 1))
	return p.with("KUBECONFIG=" + p.path("kubeconfig"))
}

// testWorkerIsKnownByItsCA has a user to whom no pod can prove the node.
func testWorkerIsKnownByItsCA(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := restricted(t, r)
	p.load(append(bySSH.flags(r), "load", p.freshArchive(), "--nodes", r.Nodes[1].Name)...).want(t, "loaded", 1)
}

func pushByPlainHTTP(r *replica.Replica, server *registryServer) []string {
	return []string{
		"build", "--load", "--via=registry", "--registry", server.host, "--registry-plain-http",
		"--nodes", r.Nodes[0].Name, "--allow-context", r.Context, "--ssh-user", string(replica.Admin),
	}
}

// testTrustGoesWhereContainerdLooks needs devload to find the file that sets config_path.
func testTrustGoesWhereContainerdLooks(t *testing.T, r *replica.Replica) {
	t.Helper()
	p, server, node := newProject(t, "pulled").with(r.Environment()...), startRegistry(t, registryOptions{}), r.Nodes[0]
	p.run(pushByPlainHTTP(r, server)...).
		wantStatus(0, fmt.Sprintf("wrote %s/%s/hosts.toml", node.HostsFolder(), server.host))
	name := pod{node: node.Name, image: server.host + "/" + p.image(), policy: "Always"}.start(t, r)
	wantEqual(t, "the output", logsOf(t, r, name), "pulled")
}

// MicroK8s writes containerd.toml anew at each start: see its microk8s-resources/wrappers/run-containerd-with-args.
func testAdviceNamesTheTemplate(t *testing.T, r *replica.Replica) {
	t.Helper()
	const file = "/var/snap/microk8s/current/args/containerd"
	asRoot(t, r.Nodes[0], "sed -i /config_path/d "+file+".toml")
	defer asRoot(t, r.Nodes[0], "cat "+file+"-template.toml >"+file+".toml")
	p := newProject(t, "").with(r.Environment()...)
	p.try(pushByPlainHTTP(r, startRegistry(t, registryOptions{}))...).
		wantStatus(1, "config_path is empty", file+"-template.toml")
}
