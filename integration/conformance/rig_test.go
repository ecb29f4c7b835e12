//go:build conformance

package conformance

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

func startNode(t *testing.T, settings krustlet.Settings) *rig {
	t.Helper()
	theLab, err := lab.Current()
	check(t, err)
	node, err := krustlet.Start(t.Context(), krustlet.Options{
		Kubeconfig: theLab.Cluster.Kubeconfig, Name: unique("krustlet"),
		Settings: settings, Fetcher: startFetcher(t, settings),
	})
	check(t, err)
	t.Cleanup(func() { check(t, node.Stop(t.Context())) })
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
	name := unique("pod")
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
	check(t, process.Run(create))
	if output, err := r.Output(t.Context(), "default", name); err != nil || output != message {
		t.Fatalf("a pod of %s printed %q, %v; want %q", image, output, err, message)
	}
	wait := r.cluster.Kubectl(t.Context(), "wait", "pod/"+name, "--for=jsonpath={.status.reason}=Completed")
	check(t, process.Run(wait))
	check(t, process.Run(r.cluster.Kubectl(t.Context(), "delete", "pod/"+name, "--timeout=30s")))
}

// startRegistry runs CNCF Distribution on loopback, with plain HTTP.
func startRegistry(t *testing.T) (host string) {
	t.Helper()
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	host = free.Addr().String()
	check(t, free.Close())
	folder := t.TempDir()
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", folder, host)
	writeFile(t, folder+"/config.yml", config)
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", folder+"/config.yml")
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	check(t, process.Retry(t.Context(), time.Minute, func() error {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", host)
		if err != nil {
			return err
		}
		return connection.Close()
	}))
	return host
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}
