//go:build integration

package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab/replica"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func startReplica(t *testing.T, options replica.Options) *replica.Replica {
	t.Helper()
	r, err := replica.Start(t.Context(), theLab, options)
	check(t, err)
	t.Cleanup(func() { check(t, r.Delete(t.Context())) })
	return r
}

func nodeNames(r *replica.Replica) (names []string) {
	for _, node := range r.Nodes {
		names = append(names, node.Name)
	}
	return names
}

// beside is a user on another machine than the nodes, with the kubeconfig and an SSH key.
func beside(t *testing.T, r *replica.Replica) *project {
	t.Helper()
	return emptyProject(t).with(r.Environment()...)
}

// loggedIn is a user who runs devload on the node itself.
func loggedIn(t *testing.T, r *replica.Replica, node *replica.Node, user replica.User) *project {
	t.Helper()
	dir := filepath.Join(r.Shared, unique(string(user)))
	check(t, errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o777)))
	return &project{
		t: t, dir: dir, name: unique("app"),
		env:   []string{"XDG_CACHE_HOME=" + dir + "/cache", "XDG_CONFIG_HOME=" + dir + "/config"},
		adopt: func(cmd *exec.Cmd) *exec.Cmd { return node.Adopt(user, cmd) },
	}
}

// freshArchive writes an image that no node has, for tests that start no pod, and returns the file's name.
func (p *project) freshArchive() string {
	name := unique("image") + ".tar"
	p.write(name, string(imagetest.Archive(p.fullName(), name).Tar()))
	return name
}

// refused runs a load that must fail with a code.
func (p *project) refused(code string, args ...string) outcome {
	p.t.Helper()
	failed := p.try(append(args, "-o", "json")...).wantStatus(1)
	if got := failed.report().ErrorCode; got != code {
		p.t.Errorf("the code is %q, want %q\n%s", got, code, failed.stderr)
	}
	return failed
}

// reconfigured returns the project with a copy of the kubeconfig, changed by `kubectl config`.
func (p *project) reconfigured(r *replica.Replica, change ...string) *project {
	p.t.Helper()
	name := unique("kubeconfig")
	p.write(name, readFile(p.t, r.Kubeconfig))
	args := append([]string{"--kubeconfig", p.path(name), "config"}, change...)
	output(p.t, exec.CommandContext(p.t.Context(), "kubectl", args...))
	return p.with("KUBECONFIG=" + p.path(name))
}

func testDetection(t *testing.T, r *replica.Replica) {
	t.Helper()
	want := map[replica.Product]struct{ evidence, route string }{
		replica.Kubeadm:        {"kubeadm-config", "ssh"},
		replica.K3s:            {"+k3s1", "ssh"},
		replica.K3d:            {"k3d.cluster=" + r.Name, "exec"},
		replica.K0s:            {"+k0s", "ssh"},
		replica.MicroK8s:       {"microk8s.io/cluster", "vm"},
		replica.Minikube:       {"minikube.k8s.io/name=" + r.Name, "exec"},
		replica.Colima:         {"colima", "vm"},
		replica.RancherDesktop: {"lima-rancher-desktop", "vm"},
	}[r.Product]
	found := beside(t, r).reconfigured(r, "rename-context", r.Context, "kind-kind").detect()
	wantEqual(t, "the type and context", found.Type+" "+found.Context, string(r.Product)+" kind-kind")
	wantText(t, strings.Join(found.Evidence, "\n"), want.evidence)
	wantEqual(t, "the number of nodes", len(found.Nodes), len(r.Nodes))
	for _, node := range found.Nodes {
		wantEqual(t, "the node", node.Platform+" "+node.Runtime, "linux/amd64 containerd")
		wantRoute(t, node.Route, want.route)
	}
	if want.route != "exec" {
		wantRoute(t, loggedIn(t, r, r.Nodes[0], replica.Root).detect().Nodes[0].Route, "local")
	}
}

func wantRoute(t *testing.T, route, name string) {
	t.Helper()
	if !strings.HasPrefix(route, name) {
		t.Errorf("the route is %q, want %s", route, name)
	}
}

func testK3dByName(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := emptyProject(t).with("KUBECONFIG=absent")
	loaded := p.load("load", p.freshArchive(), "--cluster", "k3d/"+r.Name).want(t, "loaded", 1)
	wantEqual(t, "the cluster", loaded.Cluster.Type+" "+loaded.Cluster.Name, "k3d "+r.Name)
	wantEqual(t, "the number of nodes, beside a load balancer", len(loaded.Images[0].Nodes), len(r.Nodes))
	listed := output(t, r.Nodes[0].Command(t.Context(), replica.Root, "crictl", "images", "--quiet"))
	wantText(t, listed, loaded.Images[0].ID)
	p.try("detect", "--cluster", "k3d/absent").wantStatus(1, "k3d/"+r.Name)

	linked := newProject(t, "by k3d's command line").linked("k3d").with("KUBECONFIG=absent")
	line := fmt.Sprintf("docker build -t %s . && k3d image import %[1]s -c %s --mode direct", linked.image(), r.Name)
	linked.shell(line).wantStatus(0)
	for _, node := range r.Nodes {
		output(t, node.Command(t.Context(), replica.Root, "crictl", "inspecti", linked.image()))
	}
	linked.shell("k3d image import "+linked.image()).wantStatus(1, "k3s-default")
}

func testCordonedNode(t *testing.T, r *replica.Replica) {
	t.Helper()
	node := r.Nodes[1].Name
	output(t, r.Kubectl(t.Context(), "cordon", node))
	defer output(t, r.Kubectl(t.Context(), "uncordon", node))
	for _, w := range []way{bySSH, byPod} {
		p := beside(t, r)
		p.load(append(w.flags(r), "load", p.freshArchive(), "--nodes", node)...).want(t, "loaded", 1)
	}
}

func testOtherArchitecture(t *testing.T, r *replica.Replica) {
	t.Helper()
	node := r.Nodes[1]
	for w, p := range map[way]*project{bySSH: beside(t, r), bySocket: loggedIn(t, r, node, replica.Root)} {
		files := imagetest.Files{}
		p.write("arm.tar", string(files.Layout(imagetest.Named(p.fullName(), files.Image("arm64", p.name))).Tar()))
		load := append(w.flags(r), "load", "arm.tar", "--nodes", node.Name)
		p.try(load...).wantStatus(1, "linux/arm64", "linux/amd64", "--platform")
		loaded := p.load(append(load, "--platform", "linux/riscv64,linux/arm64")...).want(t, "loaded", 1)
		listed := output(t, node.Command(t.Context(), replica.Root, "crictl", "images", "--quiet"))
		wantText(t, listed, loaded.Images[0].ID)
	}
}
