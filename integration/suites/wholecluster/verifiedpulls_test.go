//go:build integration

package wholecluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// verifyingCluster has a worker whose kubelet verifies pulls, and a registry to pull from.
type verifyingCluster struct {
	ownCluster
	registry *harness.RegistryServer
}

// whileVerifyingPulls turns on the kubelet's feature gate that is on by default from Kubernetes 1.35.
func (c ownCluster) whileVerifyingPulls(t *testing.T, tests func(verifyingCluster)) {
	t.Helper()
	setGate := func(on bool) {
		c.configureKubelet(t, "featureGates", fmt.Sprintf("featureGates: {KubeletEnsureSecretPulledImages: %t}", on),
			fmt.Sprintf(`"KubeletEnsureSecretPulledImages":%t`, on))
	}
	setGate(true)
	defer setGate(false)
	tests(verifyingCluster{c, harness.StartRegistry(t, harness.RegistryOptions{})})
}

// pull builds an image, and has the worker's kubelet pull it. It returns its own name, and that in the registry.
func (c verifyingCluster) pull(p *harness.Project) (name, pulled string) {
	p.T.Helper()
	name = p.BuildFrom("pulled", harness.StartedCommand)
	p.Run("load", name, "--via=registry", "--registry="+c.registry.Host, "--registry-plain-http", "--nodes", c.node)
	return name, c.registry.Host + "/" + name
}

func (c verifyingCluster) loadPulledImage(t *testing.T) {
	p := c.use(harness.EmptyProject(t))
	name, pulled := c.pull(p)
	first := p.Try("load", name, "-o", "json").WantStatus(0)
	harness.WantPodsToPrint(t, c, name, "started", c.node)
	image := first.Report().Images[0]
	harness.WantPodsToPrint(t, c, image.Ref, "started", c.node)
	derived := image.Nodes[1].ID
	harness.WantEqual(t, "the ID on the node that pulled nothing", image.Nodes[0].ID, image.ID)
	harness.WantEqual(t, "the layers sent for the derived ID", image.Nodes[1].LayersSent, 0)
	harness.WantText(t, first.Stderr, "on "+c.node, derived[:19], c.registry.Host)
	harness.WantText(t, harness.OnNode(t, c.node, "crictl inspecti "+name), `"id": "`+derived+`"`)

	again := p.Load("load", name).Want(t, "present", 0).Images[0]
	harness.WantEqual(t, "the ID after a second load", again.Nodes[1].ID, derived)
	sameRepository := p.Load("load", name, "--as", strings.TrimSuffix(pulled, "dev")+"another").Images[0]
	harness.WantEqual(t, "the ID under the repository of the pull", sameRepository.Nodes[1].ID, image.ID)
	harness.WantPodsToPrint(t, c, sameRepository.Name, "started", c.node)

	t.Log("a rollout, doctor and prune know both IDs")
	harness.Apply(t, c, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {
  revisionHistoryLimit: 0, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
  spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: main, image: %q}]}}}}`,
		p.Name, c.node, name))
	harness.WantText(t, p.Run("load", name, "--rollout", "--timeout=1m").Stdout, "1 of 1 pod on this image")
	wantHealth(p)
	p.BuildFrom("pulled", "ENV NEWER=1\n"+harness.StartedCommand, "--load")
	p.Run("prune", name)
	harness.WantText(t, harness.OnNode(t, c.node, "crictl images --quiet"), derived)
	harness.Kubectl(t, c, "delete", "deployment/"+p.Name, "--cascade=foreground")
	harness.Kubectl(t, c, "delete", "pods", "--field-selector=spec.nodeName="+c.node)
	p.Run("prune", name)
	if strings.Contains(harness.OnNode(t, c.node, "ctr -n k8s.io images ls -q"), derived) {
		t.Errorf("a prune left the derived ID %s", derived)
	}
}

// linkPulledImage has no API server to ask, no name in containerd that shows the pull, and no perl.
func (c verifyingCluster) linkPulledImage(t *testing.T) {
	p := c.use(harness.EmptyProject(t))
	name, pulled := c.pull(p)
	harness.OnNode(t, c.node, "crictl rmi "+pulled)
	harness.HidePerl(t, c.node)
	p.Linked("kind").With("KUBECONFIG=absent").Shell("kind load docker-image " + name + " -n " + c.Name).WantStatus(0)
	harness.WantPodsToPrint(t, c, name, "started", c.node)
}

func (c verifyingCluster) doctorOnPulledImage(t *testing.T) {
	p := c.use(harness.EmptyProject(t))
	name, pulled := c.pull(p)
	harness.OnNode(t, c.node, "crictl rmi "+pulled)
	p.Shell("kind load docker-image " + name + " -n " + c.Name + " --nodes " + c.node).WantStatus(0)
	harness.OnNode(t, c.node, "ctr -n k8s.io images ls -q | grep import- | xargs -r ctr -n k8s.io images rm")
	refused := harness.Pod{Node: c.node, Image: name}.Start(t, c)
	c.fixAll(p, []stuckPod{{refused, "image-pulled-under-other-name", []string{c.registry.Host}}})
}

func (c ownCluster) loadUnderStrictPolicy(t *testing.T) {
	p := c.use(harness.EmptyProject(t))
	name := p.BuildFrom("strict", harness.StartedCommand)
	const key = "imagePullCredentialsVerificationPolicy"
	c.configureKubelet(t, key, key+": NeverVerifyAllowlistedImages\n"+
		"preloadedImagesVerificationAllowlist: [listed.example/*]", "NeverVerifyAllowlistedImages")
	// The kubelet takes these settings only beside the feature gate, and reads them when that is turned off.
	defer harness.OnNode(t, c.node, "sed -i '/^"+key+"/d; /^preloadedImages/d' "+kubeletConfig)

	p.Try("load", name).WantStatus(1, c.node, "NeverVerifyAllowlistedImages", "--via registry")
	p.Linked("kind").Shell("kind load docker-image "+name+" -n "+c.Name).WantStatus(1, "--via registry")
	p.Run("load", name, "--as", "listed.example/"+name)
	harness.WantPodsToPrint(t, c, "listed.example/"+name, "started", c.node)
}
