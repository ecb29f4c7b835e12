//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// withVerifiedPulls turns on in the lab's kubelet the feature gate that is on by default from Kubernetes 1.35.
func (w ward) withVerifiedPulls(t *testing.T) {
	setGate := func(on bool) {
		w.configureKubelet(t, "featureGates", fmt.Sprintf("featureGates: {KubeletEnsureSecretPulledImages: %t}", on),
			fmt.Sprintf(`"KubeletEnsureSecretPulledImages":%t`, on))
	}
	setGate(true)
	defer setGate(false)
	server := startRegistry(t, registryOptions{})
	t.Run("load", func(t *testing.T) { w.loadPulledImage(t, server) })
	t.Run("link", func(t *testing.T) { w.linkPulledImage(t, server) })
	t.Run("doctor", func(t *testing.T) { w.doctorOnPulledImage(t, server) })
	t.Run("strict policy", w.loadUnderStrictPolicy)
}

// pull builds an image, and has the worker's kubelet pull it. It returns its own name, and that in the registry.
func (w ward) pull(p *project, server *registryServer) (name, pulled string) {
	p.t.Helper()
	name = p.buildFrom("pulled", startedCommand)
	p.run("load", name, "--via=registry", "--registry="+server.host, "--registry-plain-http", "--nodes", w.node)
	return name, server.host + "/" + name
}

func (w ward) loadPulledImage(t *testing.T, server *registryServer) { //nolint:thelper // It is the test itself.
	p := w.use(emptyProject(t))
	name, pulled := w.pull(p, server)
	first := p.try("load", name, "-o", "json").wantStatus(0)
	wantPodsToPrint(t, w, name, "started", w.node)
	image := first.report().Images[0]
	wantPodsToPrint(t, w, image.Ref, "started", w.node)
	derived := image.Nodes[1].ID
	wantEqual(t, "the ID on the node that pulled nothing", image.Nodes[0].ID, image.ID)
	wantEqual(t, "the layers sent for the derived ID", image.Nodes[1].LayersSent, 0)
	wantText(t, first.stderr, "on "+w.node, derived[:19], server.host)
	wantText(t, onNode(t, w.node, "crictl inspecti "+name), `"id": "`+derived+`"`)

	again := p.load("load", name).want(t, "present", 0).Images[0]
	wantEqual(t, "the ID after a second load", again.Nodes[1].ID, derived)
	sameRepository := p.load("load", name, "--as", strings.TrimSuffix(pulled, "dev")+"another").Images[0]
	wantEqual(t, "the ID under the repository of the pull", sameRepository.Nodes[1].ID, image.ID)
	wantPodsToPrint(t, w, sameRepository.Name, "started", w.node)

	t.Log("a rollout, doctor and prune know both IDs")
	apply(t, w, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {
  revisionHistoryLimit: 0, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
  spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: main, image: %q}]}}}}`,
		p.name, w.node, name))
	wantText(t, p.run("load", name, "--rollout", "--timeout=1m").stdout, "1 of 1 pod on this image")
	p.wantHealth()
	p.buildFrom("pulled", "ENV NEWER=1\n"+startedCommand, "--load")
	p.run("prune", name)
	wantText(t, onNode(t, w.node, "crictl images --quiet"), derived)
	kubectl(t, w, "delete", "deployment/"+p.name, "--cascade=foreground")
	kubectl(t, w, "delete", "pods", "--field-selector=spec.nodeName="+w.node)
	p.run("prune", name)
	if strings.Contains(onNode(t, w.node, "ctr -n k8s.io images ls -q"), derived) {
		t.Errorf("a prune left the derived ID %s", derived)
	}
}

// linkPulledImage has no API server to ask, no name in containerd that shows the pull, and no perl.
func (w ward) linkPulledImage(t *testing.T, server *registryServer) { //nolint:thelper // It is the test itself.
	p := w.use(emptyProject(t))
	name, pulled := w.pull(p, server)
	onNode(t, w.node, "crictl rmi "+pulled)
	hidePerl(t, w.node)
	p.linked("kind").with("KUBECONFIG=absent").shell("kind load docker-image " + name + " -n " + w.Name).wantStatus(0)
	wantPodsToPrint(t, w, name, "started", w.node)
}

func (w ward) doctorOnPulledImage(t *testing.T, server *registryServer) { //nolint:thelper // It is the test itself.
	p := w.use(emptyProject(t))
	name, pulled := w.pull(p, server)
	onNode(t, w.node, "crictl rmi "+pulled)
	p.shell("kind load docker-image " + name + " -n " + w.Name + " --nodes " + w.node).wantStatus(0)
	onNode(t, w.node, "ctr -n k8s.io images ls -q | grep import- | xargs -r ctr -n k8s.io images rm")
	refused := pod{node: w.node, image: name}.start(t, w)
	w.cureAll(p, []stuckPod{{refused, "image-pulled-under-other-name", []string{server.host}}})
}

func (w ward) loadUnderStrictPolicy(t *testing.T) {
	p := w.use(emptyProject(t))
	name := p.buildFrom("strict", startedCommand)
	const key = "imagePullCredentialsVerificationPolicy"
	w.configureKubelet(t, key, key+": NeverVerifyAllowlistedImages\n"+
		"preloadedImagesVerificationAllowlist: [listed.example/*]", "NeverVerifyAllowlistedImages")
	// The kubelet takes these settings only beside the feature gate, and reads them when that is turned off.
	defer onNode(t, w.node, "sed -i '/^"+key+"/d; /^preloadedImages/d' "+kubeletConfig)

	p.try("load", name).wantStatus(1, w.node, "NeverVerifyAllowlistedImages", "--via registry")
	p.linked("kind").shell("kind load docker-image "+name+" -n "+w.Name).wantStatus(1, "--via registry")
	p.run("load", name, "--as", "listed.example/"+name)
	wantPodsToPrint(t, w, "listed.example/"+name, "started", w.node)
}

// TestVerifiedPullsOnEveryRoute takes MicroK8s, whose usual user may open containerd's socket and is not root.
func TestVerifiedPullsOnEveryRoute(t *testing.T) {
	t.Parallel()
	options := replica.Options{Product: replica.MicroK8s, Nodes: []replica.NodeOptions{{Runtime: replica.Containerd17}}}
	r := startReplica(t, options)
	addVMShell(t, r)
	node := r.Nodes[0]
	asRoot := func(script string) { output(t, node.Command(t.Context(), replica.Root, "sh", "-ec", script)) }
	asRoot("echo 'featureGates: {KubeletEnsureSecretPulledImages: true}' >>/run/kubelet.yaml; kill $(pidof kubelet)")
	eventually(t, func() error {
		configz := r.Kubectl(t.Context(), "get", "--raw", "/api/v1/nodes/"+node.Name+"/proxy/configz")
		settings, err := process.Output(configz)
		if err == nil && !strings.Contains(settings, `"KubeletEnsureSecretPulledImages":true`) {
			return fmt.Errorf("the kubelet still has %s", settings)
		}
		return err
	})
	p, server := beside(t, r), startRegistry(t, registryOptions{})
	name := p.buildFrom("pulled", startedCommand)
	p.run("load", name, "--via=registry", "--registry="+server.host, "--registry-plain-http",
		"--allow-context", r.Context)
	asRoot(`ctr() { /snap/microk8s/current/bin/ctr -a /var/snap/microk8s/common/run/containerd.sock -n k8s.io "$@"; }
ctr images rm $(ctr images ls -q | grep -F ` + server.host + `)`)
	archive := r.Shared + "/" + p.name + ".tar"
	p.shell("docker save " + name + " >" + archive).wantStatus(0)

	for _, w := range []way{byGroup, bySocket, bySudo, byVM, bySSH, bySSHInGroup, byPod} {
		t.Run(w.name, func(t *testing.T) {
			user := beside(t, r)
			if w.via == "local" {
				user = loggedIn(t, r, node, w.user)
			}
			user.try(append(w.flags(r), "load", archive, "--as", user.image())...).wantStatus(0, "derived ID")
			wantPodsToPrint(t, r, user.image(), "started", node.Name)
		})
	}
}
