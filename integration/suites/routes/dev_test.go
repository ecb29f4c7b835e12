//go:build integration

package routes

import (
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/replica"
)

// testDevOnRecreatedCluster gives the context's name to another cluster, as recreating one does.
func testDevOnRecreatedCluster(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := harness.NewService(t).InNamespace("default")
	p.Say(p.Name)
	d := p.Dev()
	d.Await(`  build .*  load `)
	p.SaveByRename("../kubeconfig",
		strings.ReplaceAll(harness.ReadFile(t, r.Kubeconfig), r.Context, harness.Lab.Cluster.Context))
	d.Await(`The cluster is a new one`)
	d.Await(`  build .*  load `)
	harness.WantPodsToPrint(t, r, p.Image(), p.Name, r.Nodes[0].Name)
	d.Interrupt()
}

func testRolloutGuard(t *testing.T, r *replica.Replica) {
	t.Helper()
	// A plain load would take this node, and refuse only its neighbour.
	p := loggedIn(t, r, r.Nodes[0], replica.Root)
	load := []string{"load", p.FreshArchive(), "--rollout"}
	harness.WantEqual(t, "the number of images loaded", len(p.Refused("not-allowed", load...).Report().Images), 0)
	// Choosing the near node does not make the cluster a near one.
	p.Refused("not-allowed", append(load, "--nodes", r.Nodes[0].Name)...)
	p.Refused("no-workload", append(load, "--nodes", r.Nodes[0].Name, "--allow-context", r.Context)...)
}

// testSyncWithCtr is for a node that has only ctr and a shell.
func testSyncWithCtr(t *testing.T, r *replica.Replica) {
	t.Helper()
	namespace := harness.Unique("test")
	harness.Kubectl(t, r, "create", "namespace", namespace)
	p := reconfigured(beside(t, r), r, "set-context", "--current", "--namespace", namespace)
	s := harness.StartSynced(p, r.Nodes[0].Name, "")
	s.Container = r.Nodes[0].Container
	s.EditEveryWay()
	if said := harness.ReadFile(t, s.Loop.Log); strings.Contains(said, "its own tar") {
		t.Errorf("the node's shell was not enough:\n%s", said)
	}
	s.WantNoEscape(func(script string) string { return asRoot(t, r.Nodes[0], script) })
	s.Loop.Interrupt()
}
