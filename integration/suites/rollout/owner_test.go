//go:build integration

package rollout

import (
	"fmt"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// These tests deploy with the real tools, roll out, and deploy again with no extra flag.

func (s deployed) deployAroundRollouts(install, upgrade, object string) {
	s.T.Helper()
	const awaited = "\nkubectl rollout status --timeout=90s "
	s.Shell(install + awaited + object).WantStatus(0)
	for _, mode := range []string{"--rollout", "--rollout=restart"} {
		s.ship("after "+mode, mode).WantStatus(0)
		s.Shell(upgrade + awaited + object).WantStatus(0)
		s.wantPodToPrint("after " + mode)
		harness.WantEqual(s.T, "the image", s.kubectl("get", object, "--output=jsonpath={.spec..image}"), s.Image())
	}
}

func TestHelmUpgradesAfterARollout(t *testing.T) {
	s := newDeployed(t)
	s.Write("../values.yaml", fmt.Sprintf(`
image: {repository: %s, tag: dev}
nodeSelector: {kubernetes.io/hostname: %s}
livenessProbe: null
readinessProbe: null
serviceAccount: {automount: false}
`, s.Name, harness.Worker()))
	const flags = " app ../app --values ../values.yaml"
	s.deployAroundRollouts("helm create ../app; helm install"+flags, "helm upgrade"+flags, "deployment/app")

	// A restart changes this policy too. The chart then brings it back, and the pod that has the build stays.
	s.Shell("helm upgrade --set image.pullPolicy=Always" + flags).WantStatus(0)
	s.ship("last", "--rollout=restart").WantStatus(0, "set that in its manifest too")
	s.Shell("helm upgrade --set image.pullPolicy=Always" + flags).WantStatus(0)
	harness.WantText(t, s.Shell("helm status app").Stdout, "STATUS: deployed")
}

func TestKustomizeAppliesAfterARollout(t *testing.T) {
	harness.Slow(t)
	newDeployed(t).kustomizeAroundRollouts("--server-side", "--server-side")
}

func TestKustomizeAppliesClientSideAfterARollout(t *testing.T) {
	harness.Slow(t)
	harness.ParallelGroup(t)
	t.Run("client-side", func(t *testing.T) { newDeployed(t).kustomizeAroundRollouts("", "") })
	t.Run("server-side after client-side", func(t *testing.T) {
		newDeployed(t).kustomizeAroundRollouts("", "--server-side")
	})
}

func (s deployed) kustomizeAroundRollouts(firstFlag, laterFlag string) {
	s.T.Helper()
	app := workload{kind: "Deployment", containers: "{name: main, image: app}"}
	s.Write("../deploy/app.yaml", "---\n"+s.manifest(app))
	s.Write("../deploy/kustomization.yaml",
		fmt.Sprintf("resources: [app.yaml]\nimages: [{name: app, newName: %s, newTag: dev}]\n", s.Name))
	const apply = "kustomize build ../deploy | kubectl apply -f - "
	s.deployAroundRollouts(apply+firstFlag, apply+laterFlag, "deployment/app")
}

// The released devload kept the fields that it had changed.
func TestRolloutFreesTheFieldsOfAnEarlierDevload(t *testing.T) {
	s := newDeployed(t)
	s.Write("../app.yaml", "---\n"+s.manifest(workload{kind: "Deployment"}))
	const apply = "kubectl apply --server-side -f ../app.yaml"
	s.Shell(apply).WantStatus(0)
	ref := s.Load("load", "--nodes", harness.Worker()).Images[0].Ref
	s.kubectl("set", "image", "--field-manager=devload", "deployment/app", "main="+ref)
	s.Shell(apply).WantStatus(1, "conflict")
	s.Run("load", "--nodes", harness.Worker(), "--rollout")
	s.Shell(apply).WantStatus(0)
}
