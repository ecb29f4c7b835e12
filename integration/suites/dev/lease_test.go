//go:build integration

package dev

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
)

// The Lease lasts far longer than a test waits for any line, so a new pod leads only if the Lease has been freed.
const electorManifest = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: elector}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: elector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: elector}
subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: elector}
spec:
  selector: {matchLabels: {app: elector}}
  template:
    metadata: {labels: {app: elector}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[2]s}
      terminationGracePeriodSeconds: 10
      volumes: [{name: shared, hostPath: {path: /var/%[1]s, type: DirectoryOrCreate}}]
      containers:
        - name: main
          image: %[3]q
          env: [{name: NAMESPACE, value: %[1]s}, {name: LEASE, value: 10m}, {name: LINGER, value: 5s}]
          volumeMounts: [{name: shared, mountPath: /shared}]
          readinessProbe: {tcpSocket: {port: 8081}, initialDelaySeconds: 25, periodSeconds: 1}
`

func TestTheNewBuildGetsTheLease(t *testing.T) {
	harness.Slow(t)
	harness.ParallelGroup(t)
	for _, mode := range []string{"ref", "restart"} {
		t.Run(mode, func(t *testing.T) {
			harness.Parallel(t)
			testHandover(t, mode)
		})
	}
}

func testHandover(t *testing.T, mode string) {
	t.Helper()
	namespace := harness.NewNamespace(t, "")
	p := harness.EmptyProject(t).InNamespace(namespace)
	harness.Output(t, p.With("CGO_ENABLED=0").Program("go", "-C", electorFolder(t),
		"build", "-buildvcs=false", "-ldflags=-s", "-o", p.Path("elector")))
	p.Write("Dockerfile", "FROM scratch\nCOPY elector /\nCOPY build /\nCMD [\"/elector\"]\n")
	p.Write("build", "first\n")
	p.Write("../elector.yaml", fmt.Sprintf(electorManifest, namespace, harness.Worker(), p.Image()))
	p.Run("build", "--load")
	p.Shell("kubectl apply -f ../elector.yaml").WantStatus(0)
	defer harness.OnNode(t, harness.Worker(), "rm -rf /var/"+namespace)
	leaders := func() string {
		return strings.Join(strings.Fields(harness.OnNode(t, harness.Worker(), "cat /var/"+namespace+"/leaders")), " ")
	}
	d := p.Dev("--rollout=" + mode)
	d.AwaitAll(`\| first leads$`, `  ready \S+  total`)
	save := func(build string) {
		t.Helper()
		began := time.Now()
		p.SaveByRename("build", build+"\n")
		d.AwaitAll(`Stopping pod \S+ early, to hand its Lease leader to the new build$`, `\| `+build+` leads$`)
		t.Logf("%s leads %.1f s after the save", build, time.Since(began).Seconds())
	}

	// The first save replaces a pod that is ready, and the others replace one that is not.
	for _, build := range []string{"second", "third", "fourth"} {
		save(build)
	}
	harness.WantEqual(t, "the leaders", leaders(), "first second third fourth")

	// The other old replica may lead in between.
	p.Shell("kubectl scale deployment/elector --replicas 2 && kubectl rollout status deployment/elector").WantStatus(0)
	save("fifth")
	harness.WantEqual(t, "two have led at once", strings.Contains(leaders(), "beside"), false)

	p.Shell("kubectl scale deployment/elector --replicas 1 && kubectl rollout status deployment/elector").WantStatus(0)
	save("crash")
	d.Await(`Scaled replicaset/\S+ back up`)
	harness.Eventually(t, func() error {
		if pods := harness.LivePods(t, harness.Lab.Cluster, namespace); len(pods) != 2 {
			return fmt.Errorf("got the pods %v, want an old one beside the one that crashes", pods)
		}
		return nil
	})
	d.Interrupt()
}

func electorFolder(t *testing.T) string {
	t.Helper()
	folder, err := filepath.Abs("testdata/elector")
	harness.Check(t, err)
	return folder
}
