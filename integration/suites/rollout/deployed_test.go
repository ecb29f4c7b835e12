//go:build integration

package rollout

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/process"
)

// deployed is a service with a namespace of its own, whose first build is on the worker.
type deployed struct {
	*harness.Project
	namespace string
}

func newDeployed(t *testing.T) deployed {
	t.Helper()
	harness.Parallel(t)
	namespace := harness.NewNamespace(t, "")
	s := deployed{harness.NewService(t).InNamespace(namespace), namespace}
	s.ship("first").WantStatus(0)
	return s
}

// workload is one called app. Its fields are parts of YAML in flow style, each ending in a comma.
type workload struct {
	kind       string
	metadata   string
	spec       string
	pod        string
	containers string // Empty means one that runs the service.
}

func (s deployed) podSpec(w workload) string {
	return fmt.Sprintf(`{%s nodeSelector: {kubernetes.io/hostname: %s}, terminationGracePeriodSeconds: 0,
		automountServiceAccountToken: false, containers: [%s]}`,
		w.pod, harness.Worker(), cmp.Or(w.containers, fmt.Sprintf("{name: main, image: %q}", s.Image())))
}

func (s deployed) manifest(w workload) string {
	version, spec := "apps/v1", fmt.Sprintf(`{%s selector: {matchLabels: {app: app}},
		template: {metadata: {labels: {app: app}}, spec: %s}}`, w.spec, s.podSpec(w))
	switch w.kind {
	case "Pod":
		version, spec = "v1", s.podSpec(w)
	case "Job":
		version, spec = "batch/v1", fmt.Sprintf("{template: {spec: %s}}", s.podSpec(w))
	case "CronJob":
		version = "batch/v1"
		spec = fmt.Sprintf("{schedule: '0 0 1 1 *', jobTemplate: {spec: {template: {spec: %s}}}}", s.podSpec(w))
	}
	return strings.ReplaceAll(
		fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s name: app, namespace: %s}, spec: %s}",
			version, w.kind, w.metadata, s.namespace, spec),
		"\t",
		" ",
	)
}

func (s deployed) add(w workload) {
	s.T.Helper()
	harness.Apply(s.T, harness.Lab.Cluster, "---\n"+s.manifest(w))
}

func (s deployed) ship(message string, flags ...string) harness.Outcome {
	s.T.Helper()
	return ship(s.Project, message, flags...)
}

// start adds a workload, and waits for that many ready pods.
func (s deployed) start(w workload, pods int) {
	s.T.Helper()
	s.add(w)
	s.awaitPods(`{.items[*].status.conditions[?(@.type=="Ready")].status}`, strings.Repeat("True ", pods))
}

func (s deployed) awaitPods(path, wanted string) {
	s.T.Helper()
	harness.Eventually(s.T, func() error {
		if got := s.kubectl("get", "pods", "--output=jsonpath="+path); got != strings.TrimSpace(wanted) {
			return fmt.Errorf("the pods have %q, want %q", got, wanted)
		}
		return nil
	})
}

func (s deployed) kubectl(args ...string) string {
	s.T.Helper()
	return harness.Kubectl(s.T, harness.Lab.Cluster, append([]string{"-n", s.namespace}, args...)...)
}

func (s deployed) uid(object string) string {
	s.T.Helper()
	return s.kubectl("get", object, "--output=jsonpath={.metadata.uid}")
}

func (s deployed) wantPodToPrint(message string) {
	s.T.Helper()
	harness.WantLivePodsToPrint(s.T, harness.Lab.Cluster, s.namespace, 1, message)
}

// addWidget makes a custom resource that names the image.
func (s deployed) addWidget() {
	s.T.Helper()
	group := s.namespace + ".test"
	harness.Apply(s.T, harness.Lab.Cluster, fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s},
 spec: {group: %[1]s, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true,
  storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group))
	s.Write(
		"../widget.yaml",
		fmt.Sprintf("apiVersion: %s/v1\nkind: Widget\nmetadata: {name: shop}\nspec: {image: %q}\n",
			group, s.Image()),
	)
	harness.Eventually(s.T, func() error { return process.Run(s.Program("kubectl", "apply", "-f", "../widget.yaml")) })
}
