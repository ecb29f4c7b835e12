//go:build integration

package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/krustlet"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// ward is a kind cluster of two nodes for the tests that need a whole one to themselves:
// they add a node, break one, or look at everything on it.
type ward struct {
	lab.Cluster
	node string // The worker.
}

func TestWithAClusterOfTheirOwn(t *testing.T) {
	if ownDocker != nil {
		// This is not parallel, so it has the only cluster to itself before the other tests start.
		w := ward{theLab.Cluster, worker()}
		t.Run("doctor on containers that do not start", w.doctorOnContainersThatDoNotStart)
		t.Run("advised flags", w.advisedFlags)
		t.Run("prune spares", w.pruneSpares)
		return
	}
	t.Parallel()
	cluster, err := theLab.CreateCluster(t.Context(), unique("ward"), 1)
	check(t, err)
	t.Cleanup(func() { check(t, cluster.Delete(t.Context())) })
	w := ward{cluster, cluster.Nodes[1]}
	apply(t, w, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: crun}, handler: crun}")
	t.Run("doctor on pods", w.doctorOnPods)
	t.Run("doctor on containers that do not start", w.doctorOnContainersThatDoNotStart)
	t.Run("doctor on names", w.doctorOnNames)
	t.Run("a kubelet that verifies pulls", w.withVerifiedPulls)
	t.Run("a runtime with its own snapshotter", w.blobsForAnotherSnapshotter)
	t.Run("advised flags", w.advisedFlags)
	t.Run("krustlet", w.withKrustlet)
	t.Run("doctor on nodes", w.doctorOnNodes)
	t.Run("prune frees the disk", w.pruneFreesTheDisk)
	t.Run("prune spares", w.pruneSpares)
	t.Run("a node joins dev", w.nodeJoinsDev)
	t.Run("a patched image lasts", w.patchedImageLasts)
}

// use points a project at the ward, with devload on PATH for the fixes that doctor prints.
func (w ward) use(p *project) *project {
	bin := p.t.TempDir()
	check(p.t, os.Symlink(os.Getenv(lab.BinaryVariable), bin+"/devload"))
	return p.with("KUBECONFIG="+w.Kubeconfig, "PATH="+bin+":"+os.Getenv("PATH"))
}

// configureKubelet replaces the worker's settings whose keys start with the prefix, and restarts its kubelet.
// It returns once the kubelet's own account of its settings holds the proof.
func (w ward) configureKubelet(t *testing.T, prefix, lines, proof string) {
	t.Helper()
	// A setting's value may go on in indented lines.
	const script = `sed -i "/^$1/,/^[^ ]/{/^$1/d;/^ /d}" "$0" && echo "$2" >>"$0" && kill $(pidof kubelet)`
	output(t, w.OnNode(t.Context(), w.node, "sh", "-c", script, kubeletConfig, prefix, lines))
	w.awaitKubelet(t, proof)
}

const kubeletConfig = "/var/lib/kubelet/config.yaml"

func (w ward) awaitKubelet(t *testing.T, proof string) {
	t.Helper()
	eventually(t, func() error {
		configz := w.Kubectl(t.Context(), "get", "--raw", "/api/v1/nodes/"+w.node+"/proxy/configz")
		settings, err := process.Output(configz)
		if err == nil && !strings.Contains(settings, proof) {
			return fmt.Errorf("the kubelet still has %s", settings)
		}
		return err
	})
}

func (w ward) withKrustlet(t *testing.T) {
	data, server := t.TempDir(), runDistribution(t, nil)
	node, err := krustlet.Start(t.Context(), krustlet.Options{
		Kubeconfig: w.Kubeconfig, Name: "wasm-1", Settings: krustlet.Settings{DataDir: data},
	})
	check(t, err)
	t.Cleanup(func() { check(t, node.Stop(t.Context())) })
	wantOutput := func(pod string) {
		t.Helper()
		printed, err := node.Output(t.Context(), "default", pod)
		check(t, err)
		wantEqual(t, "the module's output", strings.TrimSpace(printed), "Hello from wasm!")
	}

	p := w.use(exampleProject(t, "hello-wasm")).with("KRUSTLET_DATA_DIR=" + data)
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCMD [\"sh\", \"-c\", \"echo a container; sleep 600\"]\n")
	p.write("devload.yaml", fmt.Sprintf("images: [{name: %s}, {name: module, wasm: {go: .}}]", p.name))
	p.run("build")
	loaded := p.load("load")
	var statuses []string
	for _, image := range loaded.Images {
		for _, outcome := range image.Nodes {
			statuses = append(statuses, outcome.Status)
		}
	}
	wantEqual(t, "the container's, then the module's statuses",
		strings.Join(statuses, " "), "loaded loaded skipped loaded loaded loaded")
	wantPodsToPrint(t, w, p.image(), "a container", w.node)
	podFor := func(name, image, lines string) string {
		apply(t, w, fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n"+
			"  restartPolicy: Never\n  terminationGracePeriodSeconds: 0\n"+
			"  containers: [{name: main, image: %q}]\n  %s\n", name, image, strings.ReplaceAll(lines, "\n", "\n  ")))
		return name
	}
	needs := loaded.Images[1].Nodes[2].Pod
	wantOutput(podFor("as-printed", "module:dev", needs))
	p.try("load", p.image(), "--nodes", "wasm-1").wantStatus(1, "reached no node", "container image")

	p.try("build", "module", "--load", "--nodes=wasm-1", "--via=registry", "--registry", server).
		wantStatus(1, "--insecure-registries "+server)
	podFor("by-registry", server+"/module:dev", needs)
	podFor("intolerant", "module:dev", "nodeSelector: {kubernetes.io/arch: wasm32-wasi}")
	apply(t, w, fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: everywhere}, `+
		`spec: {selector: {matchLabels: {app: everywhere}},
  template: {metadata: {labels: {app: everywhere}}, spec: {terminationGracePeriodSeconds: 0, `+
		`tolerations: [{operator: Exists}], containers: [{name: main, image: %q}]}}}}`, p.image()))
	p.cure(
		"container-on-krustlet pod/default/everywhere",
		"krustlet-insecure-registry pod/default/by-registry",
		"krustlet-toleration-missing pod/default/intolerant",
	)
	wantOutput("intolerant")
	wantOutput("by-registry")
	p.wantHealth()
}
