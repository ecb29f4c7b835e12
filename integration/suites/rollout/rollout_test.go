//go:build integration

package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// ship builds and loads a message.
func ship(p *harness.Project, message string, flags ...string) harness.Outcome {
	p.T.Helper()
	p.Say(message)
	return p.Try(append([]string{"build", "--load", "--nodes", harness.Worker()}, flags...)...)
}

func generations(t *testing.T, namespace string) string {
	t.Helper()
	return harness.Kubectl(t, harness.Lab.Cluster, "-n", namespace, "get", "deployments,statefulsets,daemonsets",
		"--output=jsonpath={.items[*].metadata.generation}")
}

func TestRollout(t *testing.T) {
	harness.Parallel(t)
	p, namespace := harness.NewService(t), harness.NewNamespace(t, "")
	ship(p, "first", "--rollout", "-A").WantStatus(1, "no Deployment, StatefulSet or DaemonSet in any namespace")
	p.Deploy(namespace, "Deployment", "Always")
	p.Deploy(namespace, "StatefulSet", "Never")
	p.Deploy(namespace, "DaemonSet", "IfNotPresent")
	load := []string{"load", "--nodes", harness.Worker(), "-n", namespace}
	p.Refused("no-workload", "load", "--nodes", harness.Worker(), "--rollout").
		WantStatus(1, "namespace default", "-n or -A", namespace)

	said := ship(p, "second", "--rollout", "-A").WantStatus(0).Stdout
	for _, kind := range []string{"deployment", "statefulset", "daemonset"} {
		harness.WantText(t, said, kind+"/"+namespace+"/"+kind+" is ready")
	}
	harness.WantLivePodsToPrint(t, harness.Lab.Cluster, namespace, 3, "second")

	before := generations(t, namespace)
	again := p.Run(append(load, "--rollout")...)
	harness.WantEqual(t, "the workloads left alone", strings.Count(again.Stdout, "runs this image already"), 3)
	ship(p, "fatal: no database", "-n", namespace).
		WantStatus(0, "deployment/"+namespace+"/deployment still names the older build")
	harness.WantEqual(t, "the workloads' generations", generations(t, namespace), before)

	crashed := p.Refused("rollout-failed", append(load, "--rollout", "--timeout=20s")...).
		WantStatus(1, "keeps crashing", `exited with status 3, after printing "fatal: no database"`)
	harness.WantEqual(t, "the workloads whose last lines are shown",
		strings.Count(crashed.Stderr, "| fatal: no database"), 3)

	// By itself a StatefulSet would wait on its broken pod for ever.
	ship(p, "mended", "--rollout", "-n", namespace).WantStatus(0)
	harness.WantLivePodsToPrint(t, harness.Lab.Cluster, namespace, 3, "mended")
}

func TestRolloutLeavesAnotherProgramOfTheRepository(t *testing.T) {
	harness.Parallel(t)
	p, namespace := harness.NewService(t), harness.NewNamespace(t, "")
	p.Write("devload.yaml", fmt.Sprintf("images: [{name: %q}, {name: '%s:worker'}]", p.Image(), p.Name))
	p.Deploy(namespace, "Deployment", "Never")
	rollOut := []string{"--rollout", "-n", namespace}
	ship(p, "worker", append(rollOut, p.Name+":worker")...).WantStatus(1, "may be another program")
	harness.EmptyProject(t).Reading(strings.NewReader(harness.PodNaming(p.Name+":worker"))).
		Refused("no-workload",
			append([]string{"load", "--nodes", harness.Worker(), "--from-manifests", "-"}, rollOut...)...)
	harness.WantEqual(t, "the workload's generation", generations(t, namespace), "1")
}
