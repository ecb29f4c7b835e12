//go:build integration

package routes

import (
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/replica"
)

// TestVerifiedPullsOnEveryRoute takes MicroK8s, whose usual user may open containerd's socket and is not root.
func TestVerifiedPullsOnEveryRoute(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	options := replica.Options{Product: replica.MicroK8s, Nodes: []replica.NodeOptions{{Runtime: replica.Containerd17}}}
	r := harness.StartReplica(t, options)
	addVMShell(t, r)
	node := r.Nodes[0]
	asRoot := func(script string) { harness.Output(t, node.Command(t.Context(), replica.Root, "sh", "-ec", script)) }
	asRoot("echo 'featureGates: {KubeletEnsureSecretPulledImages: true}' >>/run/kubelet.yaml; kill $(pidof kubelet)")
	harness.AwaitKubelet(t, r, node.Name, `"KubeletEnsureSecretPulledImages":true`)
	p, server := beside(t, r), harness.StartRegistry(t, harness.RegistryOptions{})
	name := p.BuildFrom("pulled", harness.StartedCommand)
	p.Run("load", name, "--via=registry", "--registry="+server.Host, "--registry-plain-http",
		"--allow-context", r.Context)
	asRoot(`ctr() { /snap/microk8s/current/bin/ctr -a /var/snap/microk8s/common/run/containerd.sock -n k8s.io "$@"; }
ctr images rm $(ctr images ls -q | grep -F ` + server.Host + `)`)
	archive := r.Shared + "/" + p.Name + ".tar"
	p.Shell("docker save " + name + " >" + archive).WantStatus(0)

	for _, w := range []harness.Way{
		harness.ByGroup, harness.BySocket, harness.BySudo, harness.ByVM, harness.BySSH,
		harness.BySSHInGroup, harness.ByPod,
	} {
		t.Run(w.Name, func(t *testing.T) {
			user := beside(t, r)
			if w.Via == "local" {
				user = loggedIn(t, r, node, w.User)
			}
			user.Try(append(w.Flags(r), "load", archive, "--as", user.Image())...).WantStatus(0, "derived ID")
			harness.WantPodsToPrint(t, r, user.Image(), "started", node.Name)
		})
	}
}
