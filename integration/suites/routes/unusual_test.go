//go:build integration

package routes

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

// TestUnusualMachines has nodes on which the first program, socket or folder that comes to mind is the wrong one.
func TestUnusualMachines(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	// The folder has the name that containerd would give to another snapshotter.
	moved := replica.NodeOptions{SnapshotRoot: "/var/disk2/io.containerd.snapshotter.v1.native"}
	r := harness.StartReplica(t, replica.Options{Product: replica.Unbranded, Nodes: []replica.NodeOptions{{}, moved}})
	t.Run("moved snapshots", func(t *testing.T) { testMovedSnapshots(t, r, r.Nodes[1]) })
	t.Run("no ctr", func(t *testing.T) { testNodeWithoutCtr(t, r, r.Nodes[0]) })
	t.Run("broken programs", func(t *testing.T) { testBrokenPrograms(t, r, r.Nodes[0]) })
	t.Run("two containerds", func(t *testing.T) { testTwoContainerds(t, r, r.Nodes[0]) })
	t.Run("engine on another machine", func(t *testing.T) { testEngineOnAnotherMachine(t, r, r.Nodes[0]) })
}

// changeNode runs the script change now, and undo when the test ends.
func changeNode(t *testing.T, node *replica.Node, change, undo string) {
	t.Helper()
	asRoot(t, node, change)
	t.Cleanup(func() {
		harness.Check(t, node.Command(context.WithoutCancel(t.Context()), replica.Root, "sh", "-ec", undo).Run())
	})
}

func testMovedSnapshots(t *testing.T, r *replica.Replica, node *replica.Node) {
	t.Helper()
	wantUnpackedWhereCRILooks := func(t *testing.T) {
		t.Helper()
		loadsAndStarts(t, beside(t, r), r, node.Name, harness.BySSH.Flags(r)...)
		native := asRoot(t, node, "ctr -n k8s.io snapshots --snapshotter native ls")
		if strings.Contains(native, "sha256:") {
			t.Errorf("layers were unpacked with the wrong snapshotter:\n%s", native)
		}
	}
	t.Run("tunnel", wantUnpackedWhereCRILooks)
	t.Run("ctr", func(t *testing.T) {
		harness.HidePerl(t, node.Container)
		wantUnpackedWhereCRILooks(t)
	})
}

func testNodeWithoutCtr(t *testing.T, r *replica.Replica, node *replica.Node) {
	t.Helper()
	changeNode(t, node, "mkdir -p /opt/away && touch /opt/away/ctr && mount --bind /usr/bin/ctr /opt/away/ctr && "+
		"umount /usr/bin/ctr && rm /usr/bin/ctr",
		"touch /usr/bin/ctr && mount --bind /opt/away/ctr /usr/bin/ctr")
	loadsAndStarts(t, beside(t, r), r, node.Name, harness.BySSH.Flags(r)...)
}

// testBrokenPrograms leaves k3s's ctr as the only program that works.
func testBrokenPrograms(t *testing.T, r *replica.Replica, node *replica.Node) {
	t.Helper()
	harness.HidePerl(t, node.Container)
	changeNode(t, node, `cd /usr/local/bin
printf '#!/bin/sh\necho "$0 is of another age" >&2; exit 1\n' | tee ctr >crictl
printf '#!/bin/sh\n[ "$1" = ctr ] && shift && exec /usr/bin/ctr "$@"\n' >k3s
chmod 755 ctr crictl k3s`, "cd /usr/local/bin && rm ctr crictl k3s")
	loadsAndStarts(t, beside(t, r), r, node.Name, harness.BySSH.Flags(r)...).
		WantStatus(0, "ctr is of another age", "crictl is of another age")

	asRoot(t, node, "cp /usr/local/bin/ctr /usr/local/bin/k3s")
	p := beside(t, r)
	p.Try(append(harness.BySSH.Flags(r), "load", p.FreshArchive(), "--nodes", node.Name)...).
		WantStatus(1, "ctr is of another age", "k3s is of another age")
}

// testTwoContainerds has a machine that ran k3s before. A load into that containerd would succeed, and start no pod.
func testTwoContainerds(t *testing.T, r *replica.Replica, node *replica.Node) {
	t.Helper()
	const socket = "/run/k3s/containerd/containerd.sock"
	start := fmt.Sprintf(`mkdir -p /run/k3s/containerd
setsid %s/containerd --config /dev/null --root /var/other --state /run/k3s/containerd `+
		`--address %s >/var/log/other.log 2>&1 &
echo $! >/run/other.pid
until crictl -r unix://%[2]s -i unix://%[2]s imagefsinfo >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done`,
		harness.Lab.Parts.Replica.Containerd[string(replica.Containerd2)], socket)
	changeNode(t, node, start, `kill -KILL "$(cat /run/other.pid)" || true; rm -rf /run/k3s`)

	t.Run("the kubelet names its socket", func(t *testing.T) {
		loadsAndStarts(t, beside(t, r), r, node.Name, harness.BySSH.Flags(r)...)
		loadsAndStarts(t, loggedIn(t, r, node, replica.Root), r, node.Name)
	})
	t.Run("the pods reveal the socket", func(t *testing.T) {
		user := restricted(t, r, "pods")
		beside(t, r).Run(append(harness.BySSH.Flags(r), "load", lab.BaseImage, "--nodes", node.Name)...)
		sleeper := harness.Pod{
			Node: node.Name, Image: lab.BaseImage,
			Command: []string{"sh", "-c", "echo up; sleep 600"},
		}
		harness.LogsOf(t, r, sleeper.Start(t, r))
		loadsAndStarts(t, user, r, node.Name, harness.BySSH.Flags(r)...).
			WantStatus(0, socket+" runs none of the node's pods")

		asRoot(t, node, `kill -KILL "$(cat /run/other.pid)"`)
		loadsAndStarts(t, user, r, node.Name, harness.BySSH.Flags(r)...).WantStatus(0, socket+" does not answer")
	})
}

// testEngineOnAnotherMachine reaches the engine of the lab's kind cluster through SSH to a node.
func testEngineOnAnotherMachine(t *testing.T, r *replica.Replica, server *replica.Node) {
	t.Helper()
	engineSocket := strings.TrimPrefix(harness.Lab.Engine.Host, "unix://")
	remote := fmt.Sprintf("ssh://%s@%s%s", replica.Admin, server.Address, engineSocket)
	p := beside(t, r).With("KUBECONFIG="+harness.Lab.Cluster.Kubeconfig, "DOCKER_HOST="+remote)
	load := []string{"load", p.FreshArchive(), "--nodes", harness.Worker()}
	p.Refused("not-allowed", load...).WantStatus(1, "the engine at "+remote+" is on another machine")
	p.Refused("not-allowed", append(load, "--via=exec")...)
	p.Refused("not-allowed", append(load, "--via=pod")...)
	p.Load(append(load, "--allow-context", harness.Lab.Cluster.Context)...).Want(t, "loaded", 1)
}
