//go:build integration

package link

import (
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestPodReportsTheTagThatItNames(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "one").Linked("kind")
	wantReported := func(name, message string) {
		t.Helper()
		started := harness.Pod{Node: harness.Worker(), Image: name}.Start(t, harness.Lab.Cluster)
		harness.WantEqual(t, "the output", harness.LogsOf(t, harness.Lab.Cluster, started), message)
		harness.Kubectl(t, harness.Lab.Cluster, "wait", "pod", started, "--for=jsonpath={.status.phase}=Succeeded")
		reported := harness.Kubectl(t, harness.Lab.Cluster, "get", "pod", started,
			"-o=jsonpath={.status.containerStatuses[0].image}")
		harness.WantEqual(t, "the image in the pod's status", reported, "docker.io/library/"+name)
	}
	ref := p.Load("build", "--as", p.Name+":v1", "--load", "--nodes", harness.Worker()).Images[0].Ref
	wantReported(p.Name+":v1", "one")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, ref, "one", harness.Worker())

	t.Log("through the link, where the node still has the content reference that the image got under another tag")
	p.Say("two")
	p.Run("build", "--load", "--nodes", harness.Worker())
	harness.Docker(t, "tag", p.Image(), p.Name+":e2e")
	p.Say("three")
	p.Run("build", "--load", "--nodes", harness.Worker())
	p.Shell("kind load docker-image " + p.Name + ":e2e -n " + harness.Lab.Cluster.Name).WantStatus(0)
	wantReported(p.Name+":e2e", "two")
}
