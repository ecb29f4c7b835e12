//go:build integration

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

func logins(t *testing.T, r *replica.Replica) (counts []int) {
	t.Helper()
	for _, node := range r.Nodes {
		count, err := node.Logins(t.Context())
		check(t, err)
		counts = append(counts, count)
	}
	return counts
}

// wantLogins checks how often the action logs in to each node.
func wantLogins(t *testing.T, r *replica.Replica, want []int, action func()) {
	t.Helper()
	before := logins(t, r)
	action()
	for i, after := range logins(t, r) {
		wantEqual(t, "the number of SSH connections to "+r.Nodes[i].Name, after-before[i], want[i])
	}
}

func testGuard(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := beside(t, r)
	load := []string{"load", p.freshArchive(), "--ssh-user", string(replica.Admin)}
	refused := func(p *project, flags ...string) {
		p.refused("not-allowed", append(flags, load...)...).wantStatus(1, "devload allow", "--allow-context")
	}
	wantLogins(t, r, []int{0, 0}, func() {
		refused(p)
		refused(p, "--via=ssh")
		refused(p, "--via=pod")
		refused(p, "--allow-context=another")
	})

	p.run("allow")
	// The permission is the cluster's, whatever its context is called.
	p.reconfigured(r, "rename-context", r.Context, "mystery").load(load...).want(t, "loaded", 1)
	p.run("allow", "--remove")
	refused(p)

	// Another cluster under this context's name passes nothing on.
	p.write("namesake", strings.ReplaceAll(readFile(t, theLab.Cluster.Kubeconfig), theLab.Cluster.Context, r.Context))
	p.run("allow", "--kubeconfig", "namesake")
	refused(p)

	// A node that is this machine needs no permission, but its neighbour does.
	local := loggedIn(t, r, r.Nodes[0], replica.Root)
	nodes := local.refused("not-allowed", "load", local.freshArchive()).report().Images[0].Nodes
	wantEqual(t, "the statuses", nodes[0].Status+" "+nodes[1].Status, "loaded failed")
}

func testSSHTargets(t *testing.T, r *replica.Replica) {
	t.Helper()
	first, second := r.Nodes[0], r.Nodes[1]
	original := readFile(t, r.SSHConfig())
	defer writeFile(t, r.SSHConfig(), original)
	p, home := beside(t, r), t.TempDir()
	p = p.with("XDG_CONFIG_HOME=" + home)
	load := func(settings string, flags ...string) outcome {
		writeFile(t, filepath.Join(home, "devload", "config.yaml"), settings)
		args := []string{"load", p.freshArchive(), "--via=ssh", "--allow-context", r.Context, "-o", "json"}
		return p.try(slices.Concat(flags, args)...)
	}
	wantLoaded := func(settings string, flags ...string) {
		wantLogins(t, r, []int{1, 1}, func() { load(settings, flags...).wantStatus(0).report().want(t, "loaded", 1) })
	}
	wantLoaded("ssh: {user: admin}")
	wantLoaded("ssh: {user: guest}", "--ssh-user=admin")

	// Only these two names lead to a user who may log in.
	const host = "Host %s\n  HostName %s\n  User admin\n"
	writeFile(t, r.SSHConfig(),
		original+fmt.Sprintf(host, first.Name, first.Address)+fmt.Sprintf(host, "nickname", second.Address))
	wantLoaded(fmt.Sprintf("ssh: {targets: {%s: nickname}}", second.Name))

	misled := load(fmt.Sprintf("ssh: {targets: {%s: nickname}}", first.Name), "--nodes", first.Name)
	wantEqual(t, "the code of a target that is another node",
		misled.wantStatus(1, "nothing was written").report().ErrorCode, "wrong-node")
}

func testSSHWithoutSudo(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := beside(t, r)
	careful := way{via: "ssh", user: replica.Careful, allow: true}
	p.refused("no-access", append(careful.flags(r), "load", p.freshArchive())...).wantStatus(1, "sudo")
}

func testPodLife(t *testing.T, r *replica.Replica) {
	t.Helper()
	node, namespace := r.Nodes[1], unique("team")
	output(t, r.Kubectl(t.Context(), "create", "namespace", namespace))
	eventually(t, func() error {
		return process.Run(r.Kubectl(t.Context(), "get", "serviceaccount", "default", "-n", namespace))
	})
	p := beside(t, r).reconfigured(r, "set-context", "--current", "--namespace", namespace)
	load := append(byPod.flags(r), "load", p.freshArchive(), "--nodes", node.Name)
	awaitHelpers := func(want ...string) {
		eventually(t, func() error {
			got := output(t, r.Kubectl(t.Context(), "get", "pods", "--all-namespaces",
				"--selector=app.kubernetes.io/managed-by=devload",
				"--output=jsonpath={range .items[*]}{.metadata.namespace} {.status.phase}{end}"))
			if slices.Contains(want, got) {
				return nil
			}
			return fmt.Errorf("devload's pods are %q, want one of %q", got, want)
		})
	}

	reached, release := holdCtr(t, r, node)
	cmd := p.command(load...)
	wait := p.start(cmd)
	eventually(t, reached)
	awaitHelpers(namespace + " Running")
	check(t, cmd.Process.Signal(os.Kill))
	wait()
	release()
	awaitHelpers(namespace+" Succeeded", namespace+" Failed")

	p.load(load...).want(t, "loaded", 1)
	awaitHelpers("")
}

// holdCtr makes ctr on a node wait until it is released, so that a load stands still.
func holdCtr(t *testing.T, r *replica.Replica, node *replica.Node) (reached func() error, release func()) {
	t.Helper()
	const path = "/usr/local/bin/ctr"
	p := loggedIn(t, r, node, replica.Root)
	p.write("ctr", "#!/bin/sh\nwhile [ -e \"$0\" ]; do sleep 0.1; done\nexec /usr/bin/ctr \"$@\"\n")
	output(t, p.program("install", "ctr", path))
	reached = func() error {
		if !strings.Contains(output(t, p.program("ps", "-eo", "args")), path) {
			return errors.New("nothing has called ctr")
		}
		return nil
	}
	return reached, func() { output(t, p.program("rm", path)) }
}
