//go:build integration

package integration

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab/replica"
)

var matrix = flag.Bool("matrix", false, "run the contract on every route, containerd and snapshotter")

// way is a route to a replica's nodes, as one kind of user takes it.
type way struct {
	name  string
	via   string
	user  replica.User // On the node. For the route "local" devload itself runs there.
	allow bool
}

var (
	byExec       = way{name: "exec", via: "exec"}
	bySocket     = way{name: "local-socket", via: "local", user: replica.Root}
	byGroup      = way{name: "local-group", via: "local", user: replica.Member}
	bySudo       = way{name: "local-sudo", via: "local", user: replica.Admin}
	bySSH        = way{name: "ssh", via: "ssh", user: replica.Admin, allow: true}
	bySSHInGroup = way{name: "ssh-group", via: "ssh", user: replica.Member, allow: true}
	byVM         = way{name: "vm", via: "vm"}
	byPod        = way{name: "pod", via: "pod", allow: true}
)

// replicaSuite is all that is tested on one product, which is started once.
type replicaSuite struct {
	product replica.Product
	nodes   []replica.NodeOptions
	ways    []way
	// moreWays are for the matrix, which also gives a product that has any a node of every kind.
	moreWays []way
	// onlyInMatrix marks a product that adds no route or containerd to those of the others.
	onlyInMatrix bool
	tests        map[string]func(*testing.T, *replica.Replica)
}

var replicaSuites = []replicaSuite{
	{
		product: replica.Kubeadm,
		nodes: []replica.NodeOptions{
			{Runtime: replica.Containerd17},
			{Runtime: replica.Containerd2, Snapshotter: replica.Native, WithoutPerl: true},
		},
		ways: []way{bySocket, bySSH, byPod}, moreWays: []way{bySudo},
		tests: map[string]func(*testing.T, *replica.Replica){
			"guard": testGuard, "ssh-targets": testSSHTargets, "ssh-without-sudo": testSSHWithoutSudo,
			"pod-life": testPodLife, "cordoned": testCordonedNode, "architecture": testOtherArchitecture,
			"rollout-guard": testRolloutGuard, "ssh-faults": testFaultsBySSH,
		},
	},
	{
		product: replica.MicroK8s,
		nodes: []replica.NodeOptions{
			{Runtime: replica.Containerd16, Snapshotter: replica.Native, WithoutPerl: true},
			{Runtime: replica.Containerd17},
		},
		ways: []way{byGroup, byVM}, moreWays: []way{bySudo, bySSHInGroup, byPod},
		tests: map[string]func(*testing.T, *replica.Replica){
			"group-advice": testGroupAdvice, "skaffold": testSkaffoldHook, "worker-ca": testWorkerIsKnownByItsCA,
			"template-advice": testAdviceNamesTheTemplate, "multipass-of-windows": testMultipassOfWindows,
		},
	},
	{
		product: replica.K3s, ways: []way{bySudo}, moreWays: []way{bySocket, bySSH, byPod},
		tests: map[string]func(*testing.T, *replica.Replica){"sudo-password": testSudoPassword, "wsl": testK3sInWSL},
	},
	{
		product: replica.K3d, ways: []way{byExec}, moreWays: []way{byPod},
		tests: map[string]func(*testing.T, *replica.Replica){
			"as-it-ships": testK3dAsItShips, "cluster-flag": testK3dByName, "dev": testDevOnRecreatedCluster,
			"sync": testSyncWithCtr,
		},
	},
	{
		product: replica.RancherDesktop, ways: []way{byVM}, onlyInMatrix: true,
		tests: map[string]func(*testing.T, *replica.Replica){
			"wsl":   testRdctlInWSL,
			"sync":  testSyncWithCtr, // Its user is not root.
			"trust": testTrustGoesWhereContainerdLooks,
		},
	},
	{
		product: replica.Minikube, ways: []way{byVM}, moreWays: []way{byExec}, onlyInMatrix: true,
		tests: map[string]func(*testing.T, *replica.Replica){
			"no-ssh":     testMinikubeWithoutSSH,
			"ssh-driver": testMinikubeOnAnotherMachine,
		},
	},
	{
		product: replica.Colima, nodes: []replica.NodeOptions{{Hostname: "workbench"}},
		ways: []way{byVM}, onlyInMatrix: true,
	},
	{
		product: replica.K0s, nodes: []replica.NodeOptions{{}, {WithoutPerl: true}},
		ways: []way{bySSH}, onlyInMatrix: true,
		tests: map[string]func(*testing.T, *replica.Replica){
			"worker-ca": testWorkerIsKnownByItsCA,
			"trust":     testTrustGoesWhereContainerdLooks,
		},
	},
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	for _, suite := range replicaSuites {
		if suite.onlyInMatrix && !*matrix {
			continue
		}
		if *matrix && len(suite.moreWays) > 0 {
			suite.nodes, suite.ways = everyContainerd(), slices.Concat(suite.ways, suite.moreWays)
		}
		if *matrix && !suite.onlyInMatrix {
			suite.tests = nil // `make test` has run them.
		}
		t.Run(string(suite.product), func(t *testing.T) {
			t.Parallel()
			r := startReplica(t, replica.Options{Product: suite.product, Nodes: suite.nodes})
			addVMShell(t, r)
			t.Run("detect", func(t *testing.T) { testDetection(t, r) })
			for _, w := range suite.ways {
				t.Run(w.name, func(t *testing.T) { w.verify(t, r) })
			}
			if suite.product == replica.Kubeadm {
				t.Run("exact-patches", func(t *testing.T) { testPatchesAreExact(t, r) })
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

func (w way) flags(r *replica.Replica) []string {
	flags := []string{"--via", w.via}
	if w.via == "ssh" {
		flags = append(flags, "--ssh-user", string(w.user))
	}
	if w.allow {
		flags = append(flags, "--allow-context", r.Context)
	}
	return flags
}

func (w way) verify(t *testing.T, r *replica.Replica) {
	t.Helper()
	if w.via != "local" {
		contract{user: beside(t, r), flags: w.flags(r), nodes: nodeNames(r), start: pods(r)}.verify(t)
		return
	}
	for _, node := range r.Nodes {
		t.Run(string(node.Runtime)+"-"+string(node.Snapshotter), func(t *testing.T) {
			contract{
				user: loggedIn(t, r, node, w.user), flags: w.flags(r), nodes: []string{node.Name}, start: pods(r),
			}.verify(t)
		})
	}
}

func TestContractViaKind(t *testing.T) {
	t.Parallel()
	contract{
		user: emptyProject(t), flags: []string{"--via", "kind"}, nodes: []string{worker()},
		start: pods(theLab.Cluster), wholeImages: true,
	}.verify(t)
}

// Variables that take the contract to a genuine product, outside the lab.
const (
	contextVariable = "DEVLOAD_TEST_CONTEXT"
	flagsVariable   = "DEVLOAD_TEST_FLAGS"
)

// kubeContext is a context of the user's kubeconfig.
type kubeContext string

func (c kubeContext) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "kubectl", append([]string{"--context", string(c)}, args...)...)
}

// TestContractOnContext takes the lab's kind cluster unless a context is named.
// Only then can it do without the lab.
func TestContractOnContext(t *testing.T) {
	t.Parallel()
	name := os.Getenv(contextVariable)
	if name == "" {
		name = theLab.Cluster.Context
	}
	c := contract{
		user: emptyProject(t), start: pods(kubeContext(name)),
		flags: append([]string{"--context", name, "--allow-context", name},
			strings.Fields(os.Getenv(flagsVariable))...),
	}
	for _, node := range c.user.detect("--context", name).Nodes {
		c.nodes = append(c.nodes, node.Name)
		c.architecture, c.wholeImages = strings.Split(node.Platform, "/")[1], node.Runtime == "cri-o"
		c.wholeLayers = node.Runtime != "containerd"
	}
	c.verify(t)
}
