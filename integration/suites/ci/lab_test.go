//go:build integration

package ci

import (
	"fmt"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// The tests of this file check what the lab promises to other tests.

func TestLabRoutesServicesBetweenNodes(t *testing.T) {
	harness.Parallel(t)
	p, cluster := harness.EmptyProject(t), harness.Lab.Cluster
	p.Run("load", lab.RegistryImage)
	harness.Apply(t, cluster, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  nodeName: %[2]s
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: %[3]q, imagePullPolicy: Never, env: [{name: REGISTRY_HTTP_ADDR, value: ":5005"}]}]
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{port: 80, targetPort: 5005}]}
`, p.Name, cluster.Nodes[1], lab.RegistryImage))
	address := harness.Output(t,
		cluster.Kubectl(t.Context(), "get", "service", p.Name, "--output=jsonpath={.spec.clusterIP}"))
	fetch := fmt.Sprintf("until wget -q -T 1 -O - http://%s/v2/_catalog 2>/dev/null; do sleep 0.2; done", address)
	fetcher := harness.Pod{Node: cluster.Nodes[2], Image: lab.RegistryImage, Command: []string{"sh", "-c", fetch}}
	client := fetcher.Start(t, cluster)
	harness.WantEqual(t, "the answer", harness.LogsOf(t, cluster, client), `{"repositories":[]}`)
}

// wasmModule prints "wasm" and a newline with WASI's fd_write.
const wasmModule = "\x00asm\x01\x00\x00\x00" +
	"\x01\x0c\x02\x60\x04\x7f\x7f\x7f\x7f\x01\x7f\x60\x00\x00" + // Types.
	"\x02\x23\x01\x16wasi_snapshot_preview1\x08fd_write\x00\x00" + // Imports.
	"\x03\x02\x01\x01" + "\x05\x03\x01\x00\x01" + // One function, and one page of memory.
	"\x07\x13\x02\x06memory\x02\x00\x06_start\x00\x01" + // Exports.
	"\x0a\x0f\x01\x0d\x00\x41\x01\x41\x00\x41\x01\x41\x14\x10\x00\x1a\x0b" + // fd_write(1, 0, 1, 20)
	"\x0b\x13\x01\x00\x41\x00\x0b\x0d\x08\x00\x00\x00\x05\x00\x00\x00wasm\n" // The vector, and its text.

func TestLabRunsWasmWithCrun(t *testing.T) {
	harness.Parallel(t)
	p, cluster := harness.EmptyProject(t), harness.Lab.Cluster
	p.Write("module.wasm", wasmModule)
	p.Write("Dockerfile", "FROM scratch\nCOPY --chmod=755 module.wasm /\nCMD [\"/module.wasm\"]\n")
	p.Run("build", "--load", "--nodes", harness.Worker())
	harness.Apply(t, cluster, fmt.Sprintf(`
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: %[1]s}
handler: crun
---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, annotations: {module.wasm.image/variant: compat-smart}}
spec:
  nodeName: %[2]s
  runtimeClassName: %[1]s
  restartPolicy: Never
  containers: [{name: main, image: %[3]q, imagePullPolicy: Never}]
`, p.Name, harness.Worker(), p.Image()))
	harness.WantEqual(t, "the module's output", harness.LogsOf(t, cluster, p.Name), "wasm")
}
