//go:build integration

package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab/process"
)

// kubectler is any of the lab's clusters.
type kubectler interface {
	Kubectl(ctx context.Context, args ...string) *exec.Cmd
}

// apply creates objects, and deletes them after the test.
func apply(t *testing.T, cluster kubectler, manifest string) {
	t.Helper()
	run := func(ctx context.Context, args ...string) error {
		cmd := cluster.Kubectl(ctx, append(args, "--filename=-")...)
		cmd.Stdin = strings.NewReader(manifest)
		return process.Run(cmd)
	}
	t.Cleanup(func() { _ = run(context.WithoutCancel(t.Context()), "delete", "--wait=false", "--ignore-not-found") })
	check(t, run(t.Context(), "apply"))
}

// pod is one container on one node.
type pod struct {
	node, image string
	policy      string // Empty means Never.
	command     []string
	spec        string // More lines of the pod's spec.
}

func (p pod) start(t *testing.T, cluster kubectler) (name string) {
	t.Helper()
	name = unique("pod")
	if p.policy == "" {
		p.policy = "Never"
	}
	command, err := json.Marshal(p.command)
	check(t, err)
	apply(t, cluster, fmt.Sprintf(`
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
`, name, p.node, p.image, p.policy, command, p.spec))
	return name
}

func logsOf(t *testing.T, cluster kubectler, name string) (logs string) {
	t.Helper()
	eventually(t, func() (err error) {
		logs, err = process.Output(cluster.Kubectl(t.Context(), "logs", name))
		if err == nil && logs == "" {
			err = fmt.Errorf("pod %s has printed nothing", name)
		}
		return err
	})
	return logs
}

// wantPodsToPrint starts a pod from the image on each of the nodes.
func wantPodsToPrint(t *testing.T, cluster kubectler, image, message string, nodes ...string) {
	t.Helper()
	var pods []string
	for _, node := range nodes {
		pods = append(pods, pod{node: node, image: image}.start(t, cluster))
	}
	for i, name := range pods {
		wantEqual(t, "the output of "+image+" on "+nodes[i], logsOf(t, cluster, name), message)
	}
}

func onNode(t *testing.T, node, script string) string {
	t.Helper()
	return output(t, theLab.Cluster.OnNode(t.Context(), node, "sh", "-c", script))
}

// hidePerl makes devload drive a node's containerd with ctr, until the test ends.
func hidePerl(t *testing.T, container string) {
	t.Helper()
	onNode(t, container, "mv /usr/bin/perl /usr/bin/perl.hidden")
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		output(t, theLab.Cluster.OnNode(ctx, container, "mv", "/usr/bin/perl.hidden", "/usr/bin/perl"))
	})
}

// worker is the node of tests that need only one.
func worker() string { return theLab.Cluster.Nodes[1] }

func kubectl(t *testing.T, cluster kubectler, args ...string) string {
	t.Helper()
	return output(t, cluster.Kubectl(t.Context(), args...))
}

// newNamespace makes one in the lab's own cluster, and waits until it admits pods.
func newNamespace(t *testing.T, labels string) string {
	t.Helper()
	name := unique("test")
	apply(t, theLab.Cluster, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+", labels: {"+labels+"}}}")
	eventually(t, func() error {
		return process.Run(theLab.Cluster.Kubectl(t.Context(), "-n", name, "get", "serviceaccount", "default"))
	})
	return name
}
