//go:build integration

package wholecluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/krustlet"
	"github.com/devload/devload/integration/lab"
)

func (c ownCluster) withKrustlet(t *testing.T) {
	data, server := t.TempDir(), harness.RunDistribution(t, nil)
	node, err := krustlet.Start(t.Context(), krustlet.Options{
		Kubeconfig: c.Kubeconfig, Name: "wasm-1", Settings: krustlet.Settings{DataDir: data},
	})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, node.Stop(t.Context())) })
	wantOutput := func(pod string) {
		t.Helper()
		printed, err := node.Output(t.Context(), "default", pod)
		harness.Check(t, err)
		harness.WantEqual(t, "the module's output", strings.TrimSpace(printed), "Hello from wasm!")
	}

	p := c.use(harness.ExampleProject(t, "hello-wasm")).With("KRUSTLET_DATA_DIR=" + data)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCMD [\"sh\", \"-c\", \"echo a container; sleep 600\"]\n")
	p.Write("devload.yaml", fmt.Sprintf("images: [{name: %s}, {name: module, wasm: {go: .}}]", p.Name))
	p.Run("build")
	loaded := p.Load("load")
	var statuses []string
	for _, image := range loaded.Images {
		for _, outcome := range image.Nodes {
			statuses = append(statuses, outcome.Status)
		}
	}
	harness.WantEqual(t, "the container's, then the module's statuses",
		strings.Join(statuses, " "), "loaded loaded skipped loaded loaded loaded")
	harness.WantPodsToPrint(t, c, p.Image(), "a container", c.node)
	podFor := func(name, image, lines string) string {
		harness.Apply(t, c, fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n"+
			"  restartPolicy: Never\n  terminationGracePeriodSeconds: 0\n"+
			"  containers: [{name: main, image: %q}]\n  %s\n", name, image, strings.ReplaceAll(lines, "\n", "\n  ")))
		return name
	}
	needs := loaded.Images[1].Nodes[2].Pod
	wantOutput(podFor("as-printed", "module:dev", needs))
	p.Try("load", p.Image(), "--nodes", "wasm-1").WantStatus(1, "reached no node", "container image")

	p.Try("build", "module", "--load", "--nodes=wasm-1", "--via=registry", "--registry", server).
		WantStatus(1, "--insecure-registries "+server)
	podFor("by-registry", server+"/module:dev", needs)
	podFor("intolerant", "module:dev", "nodeSelector: {kubernetes.io/arch: wasm32-wasi}")
	harness.Apply(t, c, fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: everywhere}, `+
		`spec: {selector: {matchLabels: {app: everywhere}},
  template: {metadata: {labels: {app: everywhere}}, spec: {terminationGracePeriodSeconds: 0, `+
		`tolerations: [{operator: Exists}], containers: [{name: main, image: %q}]}}}}`, p.Image()))
	applyFixes(p,
		"container-on-krustlet pod/default/everywhere",
		"krustlet-insecure-registry pod/default/by-registry",
		"krustlet-toleration-missing pod/default/intolerant",
	)
	wantOutput("intolerant")
	wantOutput("by-registry")
	wantHealth(p)
}
