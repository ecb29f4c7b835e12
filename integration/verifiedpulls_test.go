//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"
)

// withVerifiedPulls turns on in the lab's kubelet the feature gate that is on by default from Kubernetes 1.35.
func (w ward) withVerifiedPulls(t *testing.T) {
	verifyPulls := func(on bool) {
		w.configureKubelet(t, "featureGates", fmt.Sprintf("featureGates: {KubeletEnsureSecretPulledImages: %t}", on),
			fmt.Sprintf(`"KubeletEnsureSecretPulledImages":%t`, on))
	}
	p := w.use(emptyProject(t))
	wantQuietLoad := func(args ...string) {
		t.Helper()
		said := p.run(append([]string{"load", "--quiet"}, args...)...).stderr
		wantEqual(t, "the warnings of a load of "+strings.Join(args, " "), said, "")
	}
	verifyPulls(true)

	ordinary := p.buildFrom("ordinary", startedCommand)
	wantQuietLoad(ordinary)
	wantQuietLoad(ordinary, "--as", p.name+"-pinned@"+docker(t, "inspect", "--format={{.Id}}", ordinary))
	wantQuietLoad(ordinary, "--as", p.name+"-second:dev")
	wantPodsToPrint(t, w, p.name+"-second:dev", "started", w.node)

	// The route through a registry has the kubelet pull the image.
	name, server := p.buildFrom("pulled", startedCommand), startRegistry(t, registryOptions{})
	p.run("load", name, "--via=registry", "--registry="+server.host, "--registry-plain-http", "--nodes", w.node)
	repository := server.host + "/" + strings.TrimSuffix(name, ":dev")
	for _, status := range []string{"loaded", "present"} {
		result := p.try("load", name, "-o", "json").wantStatus(0, "pods on "+w.node+" may be refused "+name, repository)
		result.report().want(t, status, anyLayers)
		wantEqual(t, "the number of warnings", strings.Count(result.stderr, "may be refused"), 1)
	}
	wantQuietLoad(name, "--as", repository+":another-tag")
	wantPodsToPrint(t, w, repository+":another-tag", "started", w.node)

	var pods []stuckPod
	for _, policy := range []string{"Never", "IfNotPresent"} {
		refused := pod{node: w.node, image: name, policy: policy}.start(t, w)
		pods = append(pods, stuckPod{refused, "image-pulled-under-other-name", []string{repository}})
	}
	w.cureAll(p, pods)

	verifyPulls(false)
	wantQuietLoad(name)
	wantPodsToPrint(t, w, name, "started", w.node)
}
