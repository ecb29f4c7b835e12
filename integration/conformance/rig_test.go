//go:build conformance

package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/integration/krustlet"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// rig is a node in the lab's cluster that fetches with krustlet's own code.
type rig struct {
	*krustlet.Node
	cluster lab.Cluster
	env     []string // For devload.
}

func startNode(t *testing.T, settings krustlet.Settings) *rig {
	t.Helper()
	theLab, err := lab.Current()
	harness.Check(t, err)
	node, err := krustlet.Start(t.Context(), krustlet.Options{
		Kubeconfig: theLab.Cluster.Kubeconfig, Name: harness.Unique("krustlet"),
		Settings: settings, Fetcher: startFetcher(t, settings),
	})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, node.Stop(t.Context())) })
	return &rig{node, theLab.Cluster, append(os.Environ(), "HOME="+t.TempDir(), "KRUSTLET_DATA_DIR=")}
}

// loaded is an image in devload's report.
type loaded struct {
	Name, Ref string
	Nodes     []struct{ Name, Status, Error string }
}

func (r *rig) tryLoad(t *testing.T, args ...string) (loaded, error) {
	t.Helper()
	args = append([]string{"load", "-o", "json", "--nodes", r.Name}, args...)
	cmd := exec.CommandContext(t.Context(), os.Getenv(lab.BinaryVariable), args...)
	cmd.Env, cmd.Stderr = r.env, t.Output()
	text, err := cmd.Output()
	var report struct{ Images []loaded }
	if json.Unmarshal(text, &report) != nil || len(report.Images) != 1 || len(report.Images[0].Nodes) != 1 {
		t.Fatalf("devload did not report one image on one node (%v):\n%s", err, text)
	}
	return report.Images[0], err
}

func (r *rig) load(t *testing.T, args ...string) loaded {
	t.Helper()
	image, err := r.tryLoad(t, args...)
	if err != nil || image.Nodes[0].Status != "loaded" {
		t.Fatalf("load gave %+v, %v", image, err)
	}
	return image
}

// wantModule fetches an image and runs it.
func wantModule(t *testing.T, fetcher krustlet.Fetcher, image string, policy corev1.PullPolicy, message string) {
	t.Helper()
	module, err := fetcher.Fetch(t.Context(), krustlet.Request{Image: image, Policy: policy})
	if err != nil {
		t.Fatalf("krustlet does not fetch %s under %s: %v", image, policy, err)
	}
	var output bytes.Buffer
	if err := krustlet.Run(t.Context(), module, corev1.Container{}, &output); err != nil || output.String() != message {
		t.Errorf("%s under %s printed %q, %v; want %q", image, policy, &output, err, message)
	}
}

// wantPod leaves the pod to the scheduler, so that the Node's labels and taints count too.
func (r *rig) wantPod(t *testing.T, image, message string) {
	t.Helper()
	name := harness.Unique("pod")
	create := r.cluster.Kubectl(t.Context(), "create", "--filename=-")
	create.Stdin = strings.NewReader(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  containers: [{name: main, image: %q}]
  nodeSelector: {kubernetes.io/arch: wasm32-wasi}
  tolerations:
    - {key: kubernetes.io/arch, value: wasm32-wasi, effect: NoSchedule}
    - {key: kubernetes.io/arch, value: wasm32-wasi, effect: NoExecute}
`, name, image))
	harness.Check(t, process.Run(create))
	if output, err := r.Output(t.Context(), "default", name); err != nil || output != message {
		t.Fatalf("a pod of %s printed %q, %v; want %q", image, output, err, message)
	}
	wait := r.cluster.Kubectl(t.Context(), "wait", "pod/"+name, "--for=jsonpath={.status.reason}=Completed")
	harness.Check(t, process.Run(wait))
	harness.Check(t, process.Run(r.cluster.Kubectl(t.Context(), "delete", "pod/"+name, "--timeout=30s")))
}
