//go:build integration

package dev

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

const greeterDockerfile = "FROM " + lab.BaseImage + "\nCOPY message /\n" +
	`CMD ["sh", "-c", "cat /message; exec sleep 600"]` + "\n"

// largeCRD does not fit in the annotation that a client-side apply writes.
var largeCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: books.NAME.example.com}
spec:
  group: NAME.example.com
  names: {kind: Book, plural: books}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, description: ` + strings.Repeat("x", 300_000) + `}}
`

func TestInitThenDevRunsAnOperatorInANamespaceThatIsYetToBeMade(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(map[string]string{
		"Dockerfile": greeterDockerfile, "message": "first\n", "PROJECT": "layout: [go.kubebuilder.io/v4]",
		"config/default/kustomization.yaml": "namespace: NAME-system\nresources: [../crd, ../manager]",
		"config/crd/kustomization.yaml":     "resources: [books.yaml]",
		"config/crd/books.yaml":             largeCRD,
		"config/manager/kustomization.yaml": "resources: [manager.yaml]",
		"config/manager/manager.yaml": fmt.Sprintf(`
{apiVersion: v1, kind: Namespace, metadata: {name: system}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: manager, namespace: system}
spec:
  selector: {matchLabels: {app: manager}}
  template:
    metadata: {labels: {app: manager}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %s}
      terminationGracePeriodSeconds: 1
      automountServiceAccountToken: false
      containers: [{name: manager, image: "NAME/controller:latest"}]
`, harness.Worker()),
	})
	p.Run("init")
	d := p.Dev("--nodes", harness.Worker())
	p.Run("wait", "--timeout", "2m")
	d.Await(`\| first$`)
	p.Write("message", "second\n")
	p.Run("wait", "controller", "--timeout", "2m")
	d.Await(`\| second$`)
	d.Interrupt()
	p.Shell("kubectl delete --wait=false -k config/default").WantStatus(0)
}

func TestInitThenDevInstallsAChartAndLeavesNoReleasePending(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(map[string]string{
		"Dockerfile": greeterDockerfile, "message": "first\n",
	})
	p.Shell("helm create chart").WantStatus(0)
	p.Write("chart/values-dev.yaml", fmt.Sprintf(`
nodeSelector: {kubernetes.io/hostname: %s}
livenessProbe: null
readinessProbe: null
serviceAccount: {automount: false}
`, harness.Worker()))
	p.Run("init")
	p.Edit("devload.yaml", "--create-namespace", "--create-namespace --wait")
	namespace := harness.Unique("test")
	d := p.With("HELM_KUBECONTEXT=other", "HELM_NAMESPACE=other").Dev("--nodes", harness.Worker(), "-n", namespace)
	p.Run("wait", "--timeout", "2m")
	d.Await(`\| first$`)

	t.Log("Ctrl-C comes while Helm waits for a pod that no node takes.")
	p.Edit("chart/values-dev.yaml", harness.Worker(), "no-such-node")
	status := func() string { return p.Shell("helm status " + p.Name + " -n " + namespace).Stdout }
	harness.Eventually(t, func() error {
		if got := status(); !strings.Contains(got, "STATUS: pending-upgrade") {
			return fmt.Errorf("helm says %s", got)
		}
		return nil
	})
	d.Interrupt()
	harness.WantText(t, status(), "STATUS: failed")
	p.Shell("kubectl delete --wait=false namespace " + namespace).WantStatus(0)
}
