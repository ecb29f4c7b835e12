//go:build linux

package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab/process"
)

// Cluster is any cluster that kubectl can reach.
type Cluster interface {
	Kubectl(ctx context.Context, args ...string) *exec.Cmd
}

// Apply creates objects, and deletes them after the test.
func Apply(t *testing.T, cluster Cluster, manifest string) {
	t.Helper()
	run := func(ctx context.Context, args ...string) error {
		cmd := cluster.Kubectl(ctx, append(args, "--filename=-")...)
		cmd.Stdin = strings.NewReader(manifest)
		return process.Run(cmd)
	}
	t.Cleanup(func() { _ = run(context.WithoutCancel(t.Context()), "delete", "--wait=false", "--ignore-not-found") })
	Check(t, run(t.Context(), "apply"))
}

// Pod is one container on one node.
type Pod struct {
	Node, Image string
	Policy      string // Empty means Never.
	Command     []string
	Spec        string // More lines of the pod's spec.
}

// Start creates the pod, and deletes it after the test.
func (p Pod) Start(t *testing.T, cluster Cluster) (name string) {
	t.Helper()
	name = Unique("pod")
	if p.Policy == "" {
		p.Policy = "Never"
	}
	command, err := json.Marshal(p.Command)
	Check(t, err)
	Apply(t, cluster, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  nodeName: %s
  restartPolicy: Never
  terminationGracePeriodSeconds: 0
  automountServiceAccountToken: false
  containers: [{name: main, image: %q, imagePullPolicy: %s, command: %s}]
  %s
`, name, p.Node, p.Image, p.Policy, command, p.Spec))
	return name
}

// LogsOf waits until a pod has printed something, and returns that.
func LogsOf(t *testing.T, cluster Cluster, name string, flags ...string) (logs string) {
	t.Helper()
	Eventually(t, func() (err error) {
		logs, err = process.Output(cluster.Kubectl(t.Context(), append([]string{"logs", name}, flags...)...))
		if err == nil && logs == "" {
			err = fmt.Errorf("pod %s has printed nothing", name)
		}
		return err
	})
	return logs
}

// WantPodsToPrint starts a pod from the image on each of the nodes.
func WantPodsToPrint(t *testing.T, cluster Cluster, image, message string, nodes ...string) {
	t.Helper()
	var pods []string
	for _, node := range nodes {
		pods = append(pods, Pod{Node: node, Image: image}.Start(t, cluster))
	}
	for i, name := range pods {
		WantEqual(t, "the output of "+image+" on "+nodes[i], LogsOf(t, cluster, name), message)
	}
}

// OnNode runs a script as root in a node's container, and returns its output.
func OnNode(t *testing.T, node, script string) string {
	t.Helper()
	return Output(t, Lab.Cluster.OnNode(t.Context(), node, "sh", "-c", script))
}

// HidePerl makes devload drive a node's containerd with ctr, until the test ends.
func HidePerl(t *testing.T, container string) {
	t.Helper()
	OnNode(t, container, "mv /usr/bin/perl /usr/bin/perl.hidden")
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		Output(t, Lab.Cluster.OnNode(ctx, container, "mv", "/usr/bin/perl.hidden", "/usr/bin/perl"))
	})
}

// Worker is the node of tests that need only one.
func Worker() string { return Lab.Cluster.Nodes[1] }

// Kubectl runs a command that must succeed, and returns its output.
func Kubectl(t *testing.T, cluster Cluster, args ...string) string {
	t.Helper()
	return Output(t, cluster.Kubectl(t.Context(), args...))
}

// NewNamespace makes one in the lab's own cluster, and waits until it admits pods.
func NewNamespace(t *testing.T, labels string) string {
	t.Helper()
	name := Unique("test")
	Apply(t, Lab.Cluster, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+", labels: {"+labels+"}}}")
	Eventually(t, func() error {
		return process.Run(Lab.Cluster.Kubectl(t.Context(), "-n", name, "get", "serviceaccount", "default"))
	})
	return name
}

// WantEachToPrint starts a pod from each image at once, on the one worker.
func WantEachToPrint(t *testing.T, messages map[string]string) {
	t.Helper()
	pods := map[string]string{}
	for image := range messages {
		pods[image] = Pod{Node: Worker(), Image: image}.Start(t, Lab.Cluster)
	}
	for image, name := range pods {
		WantEqual(t, "the output of "+image, LogsOf(t, Lab.Cluster, name), messages[image])
	}
}

// Deploy makes a workload with one pod, named after its kind.
func (p *Project) Deploy(namespace, kind, policy string) {
	p.T.Helper()
	Apply(p.T, Lab.Cluster, fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s, namespace: %[3]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[4]s}
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      containers:
        - name: main
          image: %[5]q
          imagePullPolicy: %[6]s
          readinessProbe: {exec: {command: [grep, -qv, ^fatal, /message.txt]}, periodSeconds: 1}
`, kind, strings.ToLower(kind), namespace, Worker(), p.Image(), policy))
}

// LivePods lists the names of the pods that are not on their way out.
func LivePods(t *testing.T, cluster Cluster, namespace string) []string {
	t.Helper()
	return strings.Fields(Kubectl(t, cluster, "-n", namespace, "get", "pods",
		`--output=go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}`))
}

// WantLivePodsToPrint does not wait for pods to be replaced: whatever said "ready" must have done that.
func WantLivePodsToPrint(t *testing.T, cluster Cluster, namespace string, count int, message string) {
	t.Helper()
	names := LivePods(t, cluster, namespace)
	WantEqual(t, "the number of pods", len(names), count)
	for _, name := range names {
		WantEqual(t, "the output of "+name, LogsOf(t, cluster, name, "-n", namespace), message)
	}
}

// PodNaming returns the manifest of a pod with these images.
func PodNaming(images ...string) string {
	return "kind: Pod\nspec:\n  containers:\n    - image: " + strings.Join(images, "\n    - image: ") + "\n"
}

// RunTilt runs `tilt ci`, which must succeed.
func (p *Project) RunTilt(namespace string) {
	p.T.Helper()
	home := p.T.TempDir()
	p = p.With("TILT_DISABLE_ANALYTICS=1", "TILT_DEV_DIR="+home,
		"XDG_DATA_HOME="+home, "XDG_STATE_HOME="+home, "XDG_RUNTIME_DIR="+home)
	p.Shell("tilt ci --port 0 --timeout 3m --namespace " + namespace).WantStatus(0)
}

// AwaitKubelet waits until the settings that a node's kubelet reports contain the text.
func AwaitKubelet(t *testing.T, cluster Cluster, node, text string) {
	t.Helper()
	Eventually(t, func() error {
		configz := cluster.Kubectl(t.Context(), "get", "--raw", "/api/v1/nodes/"+node+"/proxy/configz")
		settings, err := process.Output(configz)
		if err == nil && !strings.Contains(settings, text) {
			return fmt.Errorf("the kubelet still has %s", settings)
		}
		return err
	})
}
