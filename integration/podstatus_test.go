//go:build integration

package integration

import "testing"

func TestPodReportsTheTagThatItNames(t *testing.T) {
	t.Parallel()
	p := newProject(t, "one").linked("kind")
	wantReported := func(name, message string) {
		t.Helper()
		started := pod{node: worker(), image: name}.start(t, theLab.Cluster)
		wantEqual(t, "the output", logsOf(t, theLab.Cluster, started), message)
		kubectl(t, theLab.Cluster, "wait", "pod", started, "--for=jsonpath={.status.phase}=Succeeded")
		reported := kubectl(t, theLab.Cluster, "get", "pod", started,
			"-o=jsonpath={.status.containerStatuses[0].image}")
		wantEqual(t, "the image in the pod's status", reported, "docker.io/library/"+name)
	}
	ref := p.load("build", "--as", p.name+":v1", "--load", "--nodes", worker()).Images[0].Ref
	wantReported(p.name+":v1", "one")
	wantPodsToPrint(t, theLab.Cluster, ref, "one", worker())

	t.Log("through the link, where the node still has the content reference that the image got under another tag")
	p.say("two")
	p.run("build", "--load", "--nodes", worker())
	docker(t, "tag", p.image(), p.name+":e2e")
	p.say("three")
	p.run("build", "--load", "--nodes", worker())
	p.shell("kind load docker-image " + p.name + ":e2e -n " + theLab.Cluster.Name).wantStatus(0)
	wantReported(p.name+":e2e", "two")
}
