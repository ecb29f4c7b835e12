//go:build integration

package routes

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/replica"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func nodeNames(r *replica.Replica) (names []string) {
	for _, node := range r.Nodes {
		names = append(names, node.Name)
	}
	return names
}

// beside returns a user on another machine than the nodes, with the kubeconfig and an SSH key.
func beside(t *testing.T, r *replica.Replica) *harness.Project {
	t.Helper()
	return harness.EmptyProject(t).With(r.Environment()...)
}

// loggedIn returns a user who runs devload on the node itself.
func loggedIn(t *testing.T, r *replica.Replica, node *replica.Node, user replica.User) *harness.Project {
	t.Helper()
	dir := filepath.Join(r.Shared, harness.Unique(string(user)))
	harness.Check(t, errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o777)))
	return &harness.Project{
		T: t, Dir: dir, Name: harness.Unique("app"),
		Env:   []string{"XDG_CACHE_HOME=" + dir + "/cache", "XDG_CONFIG_HOME=" + dir + "/config"},
		Adopt: func(cmd *exec.Cmd) *exec.Cmd { return node.Adopt(user, cmd) },
	}
}

// reconfigured returns the project with a copy of the kubeconfig, changed by `kubectl config`.
func reconfigured(p *harness.Project, r *replica.Replica, change ...string) *harness.Project {
	p.T.Helper()
	name := harness.Unique("kubeconfig")
	p.Write(name, harness.ReadFile(p.T, r.Kubeconfig))
	args := append([]string{"--kubeconfig", p.Path(name), "config"}, change...)
	harness.Output(p.T, exec.CommandContext(p.T.Context(), "kubectl", args...))
	return p.With("KUBECONFIG=" + p.Path(name))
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
	found := reconfigured(beside(t, r), r, "rename-context", r.Context, "kind-kind").Detect()
	harness.WantEqual(t, "the type and context", found.Type+" "+found.Context, string(r.Product)+" kind-kind")
	harness.WantText(t, strings.Join(found.Evidence, "\n"), want.evidence)
	harness.WantEqual(t, "the number of nodes", len(found.Nodes), len(r.Nodes))
	for _, node := range found.Nodes {
		harness.WantEqual(t, "the node", node.Platform+" "+node.Runtime, "linux/amd64 containerd")
		wantRoute(t, node.Route, want.route)
	}
	if want.route != "exec" {
		wantRoute(t, loggedIn(t, r, r.Nodes[0], replica.Root).Detect().Nodes[0].Route, "local")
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
	p := harness.EmptyProject(t).With("KUBECONFIG=absent")
	loaded := p.Load("load", p.FreshArchive(), "--cluster", "k3d/"+r.Name).Want(t, "loaded", 1)
	harness.WantEqual(t, "the cluster", loaded.Cluster.Type+" "+loaded.Cluster.Name, "k3d "+r.Name)
	harness.WantEqual(t, "the number of nodes, beside a load balancer", len(loaded.Images[0].Nodes), len(r.Nodes))
	listed := harness.Output(t, r.Nodes[0].Command(t.Context(), replica.Root, "crictl", "images", "--quiet"))
	harness.WantText(t, listed, loaded.Images[0].ID)
	p.Try("detect", "--cluster", "k3d/absent").WantStatus(1, "k3d/"+r.Name)

	linked := harness.NewProject(t, "by k3d's command line").Linked("k3d").With("KUBECONFIG=absent")
	line := fmt.Sprintf("docker build -t %s . && k3d image import %[1]s -c %s --mode direct", linked.Image(), r.Name)
	linked.Shell(line).WantStatus(0)
	for _, node := range r.Nodes {
		harness.Output(t, node.Command(t.Context(), replica.Root, "crictl", "inspecti", linked.Image()))
	}
	linked.Shell("k3d image import "+linked.Image()).WantStatus(1, "k3s-default")
}

func testCordonedNode(t *testing.T, r *replica.Replica) {
	t.Helper()
	node := r.Nodes[1].Name
	harness.Output(t, r.Kubectl(t.Context(), "cordon", node))
	defer harness.Output(t, r.Kubectl(t.Context(), "uncordon", node))
	for _, w := range []harness.Way{harness.BySSH, harness.ByPod} {
		p := beside(t, r)
		p.Load(append(w.Flags(r), "load", p.FreshArchive(), "--nodes", node)...).Want(t, "loaded", 1)
	}
}

func testOtherArchitecture(t *testing.T, r *replica.Replica) {
	t.Helper()
	node := r.Nodes[1]
	for w, p := range map[harness.Way]*harness.Project{
		harness.BySSH:    beside(t, r),
		harness.BySocket: loggedIn(t, r, node, replica.Root),
	} {
		files := imagetest.Files{}
		p.Write("arm.tar", string(files.Layout(imagetest.Named(p.FullName(), files.Image("arm64", p.Name))).Tar()))
		load := append(w.Flags(r), "load", "arm.tar", "--nodes", node.Name)
		p.Try(load...).WantStatus(1, "linux/arm64", "linux/amd64", "--platform")
		loaded := p.Load(append(load, "--platform", "linux/riscv64,linux/arm64")...).Want(t, "loaded", 1)
		listed := harness.Output(t, node.Command(t.Context(), replica.Root, "crictl", "images", "--quiet"))
		harness.WantText(t, listed, loaded.Images[0].ID)
	}
}
