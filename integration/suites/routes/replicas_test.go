//go:build integration

package routes

import (
	"flag"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/replica"
)

var matrix = flag.Bool("matrix", false, "run the contract on every route, containerd and snapshotter")

// replicaSuite is all that is tested on one product, which is started once.
type replicaSuite struct {
	product replica.Product
	nodes   []replica.NodeOptions
	ways    []harness.Way
	// moreWays are for the matrix, which also gives a product that has any a node of every kind.
	moreWays []harness.Way
	tests    map[string]func(*testing.T, *replica.Replica)
}

// mainReplicas add the route exec with ctr to the lab's kind cluster.
var mainReplicas = []replicaSuite{
	{
		product: replica.K3d, ways: []harness.Way{harness.ByExec}, moreWays: []harness.Way{harness.ByPod},
		tests: map[string]func(*testing.T, *replica.Replica){
			"as-it-ships": testK3dAsItShips, "cluster-flag": testK3dByName, "dev": testDevOnRecreatedCluster,
		},
	},
}

// moreReplicas add the routes ssh, pod, local, vm and sudo, and older containerds.
var moreReplicas = []replicaSuite{
	{
		product: replica.Kubeadm,
		nodes: []replica.NodeOptions{
			{Runtime: replica.Containerd2},
			{Runtime: replica.Containerd2, Snapshotter: replica.Native, WithoutPerl: true},
		},
		ways: []harness.Way{harness.BySocket, harness.BySSH, harness.ByPod}, moreWays: []harness.Way{harness.BySudo},
		tests: map[string]func(*testing.T, *replica.Replica){
			"guard": testGuard, "ssh-targets": testSSHTargets, "ssh-without-sudo": testSSHWithoutSudo,
			"pod-life": testPodLife, "cordoned": testCordonedNode, "architecture": testOtherArchitecture,
			"rollout-guard": testRolloutGuard,
		},
	},
	{
		product: replica.MicroK8s,
		nodes: []replica.NodeOptions{
			{Runtime: replica.Containerd16, Snapshotter: replica.Native, WithoutPerl: true},
			{Runtime: replica.Containerd17},
		},
		ways:     []harness.Way{harness.ByGroup, harness.ByVM},
		moreWays: []harness.Way{harness.BySudo, harness.BySSHInGroup, harness.ByPod},
		tests: map[string]func(*testing.T, *replica.Replica){
			"group-advice": testGroupAdvice, "skaffold": testSkaffoldHook, "worker-ca": testWorkerIsKnownByItsCA,
			"template-advice": testAdviceNamesTheTemplate, "multipass-of-windows": testMultipassOfWindows,
		},
	},
	{
		product: replica.K3s, ways: []harness.Way{harness.BySudo},
		moreWays: []harness.Way{harness.BySocket, harness.BySSH, harness.ByPod},
		tests:    map[string]func(*testing.T, *replica.Replica){"sudo-password": testSudoPassword, "wsl": testK3sInWSL},
	},
}

// matrixReplicas add no route or containerd to the other replicas.
var matrixReplicas = []replicaSuite{
	{
		product: replica.RancherDesktop, ways: []harness.Way{harness.ByVM},
		tests: map[string]func(*testing.T, *replica.Replica){
			"wsl":   testRdctlInWSL,
			"sync":  testSyncWithCtr, // Its user is not root.
			"trust": testTrustGoesWhereContainerdLooks,
		},
	},
	{
		product: replica.Minikube, ways: []harness.Way{harness.ByVM}, moreWays: []harness.Way{harness.ByExec},
		tests: map[string]func(*testing.T, *replica.Replica){
			"no-ssh":     testMinikubeWithoutSSH,
			"ssh-driver": testMinikubeOnAnotherMachine,
		},
	},
	{
		product: replica.Colima, nodes: []replica.NodeOptions{{Hostname: "workbench"}},
		ways: []harness.Way{harness.ByVM},
	},
	{
		product: replica.K0s, nodes: []replica.NodeOptions{{}, {WithoutPerl: true}},
		ways: []harness.Way{harness.BySSH},
		tests: map[string]func(*testing.T, *replica.Replica){
			"worker-ca": testWorkerIsKnownByItsCA,
			"trust":     testTrustGoesWhereContainerdLooks,
		},
	},
}

func TestReplicas(t *testing.T) {
	if !*matrix {
		testReplicas(t, mainReplicas)
		return
	}
	suites := slices.Concat(mainReplicas, moreReplicas)
	for i := range suites {
		suites[i].tests = nil // `make test` and `make slow` run them.
	}
	suites = append(suites, matrixReplicas...)
	for i, suite := range suites {
		if len(suite.moreWays) > 0 {
			suites[i].nodes, suites[i].ways = everyContainerd(), slices.Concat(suite.ways, suite.moreWays)
		}
	}
	testReplicas(t, suites)
}

func TestSyncOnK3d(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	testSyncWithCtr(t, harness.StartReplica(t, replica.Options{Product: replica.K3d}))
}

func TestMoreReplicas(t *testing.T) {
	harness.Slow(t)
	testReplicas(t, moreReplicas)
}

func testReplicas(t *testing.T, suites []replicaSuite) {
	t.Helper()
	harness.ParallelGroup(t)
	for _, suite := range suites {
		t.Run(string(suite.product), func(t *testing.T) {
			harness.Parallel(t)
			r := harness.StartReplica(t, replica.Options{Product: suite.product, Nodes: suite.nodes})
			addVMShell(t, r)
			t.Run("detect", func(t *testing.T) { testDetection(t, r) })
			for _, w := range suite.ways {
				t.Run(w.Name, func(t *testing.T) { verifyWay(t, r, w) })
			}
			if suite.product == replica.Kubeadm {
				t.Run("exact-deltas", func(t *testing.T) { testDeltasAreExact(t, r) })
			}
			for name, test := range suite.tests {
				t.Run(name, func(t *testing.T) { test(t, r) })
			}
		})
	}
}

func everyContainerd() (nodes []replica.NodeOptions) {
	for _, snapshotter := range []replica.Snapshotter{replica.Overlayfs, replica.Native} {
		for _, runtime := range []replica.Runtime{replica.Containerd16, replica.Containerd17, replica.Containerd2} {
			nodes = append(nodes, replica.NodeOptions{
				Runtime: runtime, Snapshotter: snapshotter, WithoutPerl: snapshotter == replica.Native,
			})
		}
	}
	return nodes
}

func verifyWay(t *testing.T, r *replica.Replica, w harness.Way) {
	t.Helper()
	if w.Via != "local" {
		contract{user: beside(t, r), flags: w.Flags(r), nodes: nodeNames(r), start: pods(r)}.verify(t)
		return
	}
	// Most of a contract's time is spent waiting for pods, so several nodes take it at once.
	var nodes errgroup.Group
	nodes.SetLimit(3)
	for _, node := range r.Nodes {
		nodes.Go(func() error {
			t.Run(string(node.Runtime)+"-"+string(node.Snapshotter), func(t *testing.T) {
				contract{
					user: loggedIn(t, r, node, w.User), flags: w.Flags(r), nodes: []string{node.Name}, start: pods(r),
				}.verify(t)
			})
			return nil
		})
	}
	harness.Check(t, nodes.Wait())
}
