//go:build integration

package integration

import (
	"fmt"
	"testing"
)

// These tests deploy with the real tools, roll out, and deploy again with no extra flag.

func (s deployed) deployAroundRollouts(install, upgrade, object string) {
	s.t.Helper()
	const awaited = "\nkubectl rollout status --timeout=90s "
	s.shell(install + awaited + object).wantStatus(0)
	for _, mode := range []string{"--rollout", "--rollout=restart"} {
		s.ship("after "+mode, mode).wantStatus(0)
		s.shell(upgrade + awaited + object).wantStatus(0)
		s.wantPodToPrint("after " + mode)
		wantEqual(s.t, "the image", s.kubectl("get", object, "--output=jsonpath={.spec..image}"), s.image())
	}
}

func TestHelmUpgradesAfterARollout(t *testing.T) {
	s := newDeployed(t)
	s.write("../values.yaml", fmt.Sprintf(`
image: {repository: %s, tag: dev}
nodeSelector: {kubernetes.io/hostname: %s}
livenessProbe: null
readinessProbe: null
serviceAccount: {automount: false}
`, s.name, worker()))
	const flags = " app ../app --values ../values.yaml"
	s.deployAroundRollouts("helm create ../app; helm install"+flags, "helm upgrade"+flags, "deployment/app")

	// A restart changes this policy too. The chart then brings it back, and the pod that has the build stays.
	s.shell("helm upgrade --set image.pullPolicy=Always" + flags).wantStatus(0)
	s.ship("last", "--rollout=restart").wantStatus(0, "set that in its manifest too")
	s.shell("helm upgrade --set image.pullPolicy=Always" + flags).wantStatus(0)
	wantText(t, s.shell("helm status app").stdout, "STATUS: deployed")
}

func TestKustomizeAppliesAfterARollout(t *testing.T) {
	for name, c := range map[string]struct{ first, later string }{
		"server-side":                   {"--server-side", "--server-side"},
		"client-side":                   {"", ""},
		"server-side after client-side": {"", "--server-side"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newDeployed(t)
			s.write(
				"../deploy/app.yaml",
				"---\n"+s.manifest(workload{kind: "Deployment", containers: "{name: main, image: app}"}),
			)
			s.write("../deploy/kustomization.yaml",
				fmt.Sprintf("resources: [app.yaml]\nimages: [{name: app, newName: %s, newTag: dev}]\n", s.name))
			const apply = "kustomize build ../deploy | kubectl apply -f - "
			s.deployAroundRollouts(apply+c.first, apply+c.later, "deployment/app")
		})
	}
}

// The released devload kept the fields that it had changed.
func TestRolloutFreesTheFieldsOfAnEarlierDevload(t *testing.T) {
	s := newDeployed(t)
	s.write("../app.yaml", "---\n"+s.manifest(workload{kind: "Deployment"}))
	const apply = "kubectl apply --server-side -f ../app.yaml"
	s.shell(apply).wantStatus(0)
	ref := s.load("load", "--nodes", worker()).Images[0].Ref
	s.kubectl("set", "image", "--field-manager=devload", "deployment/app", "main="+ref)
	s.shell(apply).wantStatus(1, "conflict")
	s.run("load", "--nodes", worker(), "--rollout")
	s.shell(apply).wantStatus(0)
}
