//go:build integration

package routes

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/replica"
)

// skaffoldRun is `skaffold run`. Without skaffold it replays the contract: build unless
// cached, tag with the image's ID, give the hook the manifests, and apply them.
func skaffoldRun(p *harness.Project, r *replica.Replica, cached bool) {
	p.T.Helper()
	if _, err := exec.LookPath("skaffold"); err == nil {
		said := p.With("HOME="+filepath.Dir(p.Dir), "SKAFFOLD_UPDATE_CHECK=false").
			Shell("skaffold run --kube-context " + r.Context).WantStatus(0)
		harness.WantEqual(p.T, "whether skaffold's cache was hit",
			strings.Contains(said.Stdout, "Found Locally"), cached)
		return
	}
	config := harness.ReadYAML[harness.SkaffoldConfig](p.T, p.Path("skaffold.yaml"))
	name := config.Build.Artifacts[0].Image
	if !cached {
		harness.Docker(p.T, "build", "--tag", name, p.Dir)
	}
	tag := name + ":" + strings.TrimPrefix(harness.Docker(p.T, "inspect", "--format={{.Id}}", name), "sha256:")
	harness.Docker(p.T, "tag", name, tag)
	rendered := strings.ReplaceAll(harness.ReadFile(p.T, p.Path(config.Manifests.RawYAML[0])), "image: "+name,
		"image: "+tag)
	hook := strings.Join(config.Manifests.Hooks.After[0].Host.Command, " ")
	p.With("SKAFFOLD_KUBE_CONTEXT=" + r.Context).Reading(strings.NewReader(rendered)).Shell(hook).WantStatus(0)
	harness.WantText(p.T, microk8sImages(p.T, r.Nodes[0], "list"), tag)
	p.Reading(strings.NewReader(rendered)).Shell("kubectl --context " + r.Context + " apply -f -").WantStatus(0)
}

func microk8sImages(t *testing.T, node *replica.Node, args ...string) string {
	t.Helper()
	return harness.Output(t,
		node.Command(t.Context(), replica.Root, append([]string{"microk8s", "ctr", "images"}, args...)...))
}

func testSkaffoldHook(t *testing.T, r *replica.Replica) {
	t.Helper()
	// The current context is the lab's, so only skaffold's variable leads to the replica.
	p := harness.ExampleProject(t, "skaffold").With(r.Environment()...).
		With("KUBECONFIG=" + harness.Lab.Cluster.Kubeconfig + ":" + r.Kubeconfig).Installed()
	message := p.Greet()
	for _, cached := range []bool{false, true} {
		skaffoldRun(p, r, cached)
		harness.Kubectl(t, r, "rollout", "status", "deployment/skaffold-hello", "--timeout=90s")
		harness.WantEqual(t, "the pod's output", harness.LogsOf(t, r, "deployment/skaffold-hello"), message)

		// The nodes forget the image, as a recreated cluster would have.
		harness.Kubectl(t, r, "delete", "deployment/skaffold-hello", "--cascade=foreground")
		for _, node := range r.Nodes {
			names := strings.Fields(microk8sImages(t, node, "list", "--quiet"))
			names = slices.DeleteFunc(names, func(name string) bool {
				return !strings.Contains(name, "skaffold-hello")
			})
			microk8sImages(t, node, append([]string{"remove"}, names...)...)
		}
	}
}
