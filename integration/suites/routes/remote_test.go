//go:build integration

package routes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

func logins(t *testing.T, r *replica.Replica) (counts []int) {
	t.Helper()
	for _, node := range r.Nodes {
		count, err := node.Logins(t.Context())
		harness.Check(t, err)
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
		harness.WantEqual(t, "the number of SSH connections to "+r.Nodes[i].Name, after-before[i], want[i])
	}
}

func testGuard(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := beside(t, r)
	load := []string{"load", p.FreshArchive(), "--ssh-user", string(replica.Admin)}
	refused := func(p *harness.Project, flags ...string) {
		p.Refused("not-allowed", append(flags, load...)...).WantStatus(1, "devload allow", "--allow-context")
	}
	wantLogins(t, r, []int{0, 0}, func() {
		refused(p)
		refused(p, "--via=ssh")
		refused(p, "--via=pod")
		refused(p, "--allow-context=another")
	})

	p.Run("allow")
	// The permission is the cluster's, whatever its context is called.
	reconfigured(p, r, "rename-context", r.Context, "mystery").Load(load...).Want(t, "loaded", 1)
	p.Run("allow", "--remove")
	refused(p)

	// Another cluster under this context's name passes nothing on.
	p.Write("namesake",
		strings.ReplaceAll(harness.ReadFile(t, harness.Lab.Cluster.Kubeconfig), harness.Lab.Cluster.Context, r.Context))
	p.Run("allow", "--kubeconfig", "namesake")
	refused(p)

	// A node that is this machine needs no permission, but its neighbour does.
	local := loggedIn(t, r, r.Nodes[0], replica.Root)
	nodes := local.Refused("not-allowed", "load", local.FreshArchive()).Report().Images[0].Nodes
	harness.WantEqual(t, "the statuses", nodes[0].Status+" "+nodes[1].Status, "loaded failed")
}

func testSSHTargets(t *testing.T, r *replica.Replica) {
	t.Helper()
	first, second := r.Nodes[0], r.Nodes[1]
	original := harness.ReadFile(t, r.SSHConfig())
	defer harness.WriteFile(t, r.SSHConfig(), original)
	p, home := beside(t, r), t.TempDir()
	p = p.With("XDG_CONFIG_HOME=" + home)
	load := func(settings string, flags ...string) harness.Outcome {
		harness.WriteFile(t, filepath.Join(home, "devload", "config.yaml"), settings)
		args := []string{"load", p.FreshArchive(), "--via=ssh", "--allow-context", r.Context, "-o", "json"}
		return p.Try(slices.Concat(flags, args)...)
	}
	wantLoaded := func(settings string, flags ...string) {
		wantLogins(t, r, []int{1, 1}, func() { load(settings, flags...).WantStatus(0).Report().Want(t, "loaded", 1) })
	}
	wantLoaded("ssh: {user: admin}")
	wantLoaded("ssh: {user: guest}", "--ssh-user=admin")

	// Only these two names lead to a user who may log in.
	const host = "Host %s\n  HostName %s\n  User admin\n"
	harness.WriteFile(t, r.SSHConfig(),
		original+fmt.Sprintf(host, first.Name, first.Address)+fmt.Sprintf(host, "nickname", second.Address))
	wantLoaded(fmt.Sprintf("ssh: {targets: {%s: nickname}}", second.Name))

	misled := load(fmt.Sprintf("ssh: {targets: {%s: nickname}}", first.Name), "--nodes", first.Name)
	harness.WantEqual(t, "the code of a target that is another node",
		misled.WantStatus(1, "nothing was written").Report().ErrorCode, "wrong-node")
}

func testSSHWithoutSudo(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := beside(t, r)
	careful := harness.Way{Via: "ssh", User: replica.Careful, Allow: true}
	p.Refused("no-access", append(careful.Flags(r), "load", p.FreshArchive())...).WantStatus(1, "sudo")
}

func testPodLife(t *testing.T, r *replica.Replica) {
	t.Helper()
	node, namespace := r.Nodes[1], harness.Unique("team")
	harness.Output(t, r.Kubectl(t.Context(), "create", "namespace", namespace))
	harness.Eventually(t, func() error {
		return process.Run(r.Kubectl(t.Context(), "get", "serviceaccount", "default", "-n", namespace))
	})
	p := reconfigured(beside(t, r), r, "set-context", "--current", "--namespace", namespace)
	load := append(harness.ByPod.Flags(r), "load", p.FreshArchive(), "--nodes", node.Name)
	awaitHelpers := func(want ...string) {
		harness.Eventually(t, func() error {
			got := harness.Output(t, r.Kubectl(t.Context(), "get", "pods", "--all-namespaces",
				"--selector=app.kubernetes.io/managed-by=devload",
				"--output=jsonpath={range .items[*]}{.metadata.namespace} {.status.phase}{end}"))
			if slices.Contains(want, got) {
				return nil
			}
			return fmt.Errorf("devload's pods are %q, want one of %q", got, want)
		})
	}

	reached, release := holdCtr(t, r, node)
	cmd := p.Command(load...)
	wait := p.Start(cmd)
	harness.Eventually(t, reached)
	awaitHelpers(namespace + " Running")
	harness.Check(t, cmd.Process.Signal(os.Kill))
	wait()
	release()
	awaitHelpers(namespace+" Succeeded", namespace+" Failed")

	p.Load(load...).Want(t, "loaded", 1)
	awaitHelpers("")
}

// holdCtr makes ctr on a node wait until it is released, so that a load stands still.
func holdCtr(t *testing.T, r *replica.Replica, node *replica.Node) (reached func() error, release func()) {
	t.Helper()
	const path = "/usr/local/bin/ctr"
	p := loggedIn(t, r, node, replica.Root)
	p.Write("ctr", "#!/bin/sh\nwhile [ -e \"$0\" ]; do sleep 0.1; done\nexec /usr/bin/ctr \"$@\"\n")
	harness.Output(t, p.Program("install", "ctr", path))
	reached = func() error {
		if !strings.Contains(harness.Output(t, p.Program("ps", "-eo", "args")), path) {
			return errors.New("nothing has called ctr")
		}
		return nil
	}
	return reached, func() { harness.Output(t, p.Program("rm", path)) }
}
