//go:build integration

package load

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// The tests of this file are not parallel: they compare or disturb whole nodes.

func everyName(t *testing.T) (names string) {
	t.Helper()
	for _, node := range harness.Lab.Cluster.Nodes {
		names += harness.OnNode(t, node, "ctr -n k8s.io images ls")
	}
	return names
}

func TestBadInputChangesNoNode(t *testing.T) {
	p := harness.NewProject(t, "never")
	p.Run("build")
	harness.Docker(t, "save", "--output", p.Path("whole.tar"), p.Image())
	whole := harness.ReadFile(t, p.Path("whole.tar"))
	p.Write("cut.tar", whole[:len(whole)/2])
	p.Write("misspelt.yaml", "images:\n  - name: app\n    dockerfil: {context: .}\n")
	kubeconfig := harness.ReadFile(t, harness.Lab.Cluster.Kubeconfig)
	unreachable := regexp.MustCompile(`server: \S+`).ReplaceAllString(kubeconfig, "server: https://127.0.0.1:1")
	p.Write("kubeconfig", unreachable)
	stopped, err := harness.Lab.StartEngine(t.Context(), lab.EngineOptions{})
	harness.Check(t, err)
	harness.Check(t, stopped.Stop())

	before := everyName(t)
	for _, fault := range []struct {
		code, env, args string
		status          int
		messages        []string
	}{
		{
			"image-not-found", "", "load " + p.Image() + " absent:dev", 1,
			[]string{`no image "absent:dev"`, "build or pull"},
		},
		{
			"engine-unreachable", "DOCKER_HOST=" + stopped.Host, "load " + p.Image(), 1,
			[]string{"cannot reach the Docker engine", "start Docker"},
		},
		{
			"cluster-unreachable", "KUBECONFIG=kubeconfig", "load", 1,
			[]string{"cannot reach the cluster", "127.0.0.1:1", "--context"},
		},
		{
			"bad-archive", "", "load " + p.Image() + " cut.tar", 1,
			[]string{"cut.tar", "truncated", "save the image again"},
		},
		{
			"config", "", "build --load -f misspelt.yaml", 2,
			[]string{"misspelt.yaml:3", `"dockerfil"`, `did you mean "dockerfile"`},
		},
		{"usage", "", "load --cluster=", 2, []string{"--cluster is empty"}},
	} {
		t.Run(fault.code, func(t *testing.T) {
			failed := p.In(t).With(strings.Fields(fault.env)...).Try(strings.Fields(fault.args + " -o json")...)
			harness.WantEqual(t, "the code", failed.WantStatus(fault.status, fault.messages...).Report().ErrorCode,
				fault.code)
		})
	}
	harness.WantEqual(t, "the nodes' images", everyName(t), before)
}

func TestOneNodeFailsAndTheOthersAreLoaded(t *testing.T) {
	p := harness.NewProject(t, "two of three")
	p.Run("build")
	nodes := harness.Lab.Cluster.Nodes
	harness.Docker(t, "pause", nodes[2])
	t.Cleanup(func() {
		harness.Check(t,
			process.Run(harness.Lab.Engine.Docker(context.WithoutCancel(t.Context()), "unpause", nodes[2])))
	})
	failed := p.Try("load", "-o", "json").WantStatus(1, "on "+nodes[2]+":", "docker unpause").Report()
	for i, status := range []string{"loaded", "loaded", "failed"} {
		harness.WantEqual(t, "the status of "+nodes[i], failed.Images[0].Nodes[i].Status, status)
	}
	harness.WantEqual(t, "-o ref after a failure", p.Try("load", "-o", "ref").WantStatus(1).Stdout, "")
	withRollout := p.Try("load", "--rollout", "-o", "json").WantStatus(1, "docker unpause").Report()
	harness.WantEqual(t, "the code with --rollout", withRollout.ErrorCode, "node-failed")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "two of three", nodes[:2]...)
}

func TestContainerOfAnotherClusterIsRefused(t *testing.T) {
	p := harness.NewProject(t, "misplaced")
	p.Run("build")
	undo := func(args ...string) {
		t.Cleanup(func() {
			harness.Check(t, process.Run(harness.Lab.Engine.Docker(context.WithoutCancel(t.Context()), args...)))
		})
	}
	// This container has the node's name and another CA, as in a second cluster of the same name.
	p.Write("ca.crt", harness.OnNode(t, harness.Worker(), "sed -n '1,/END CERT/p' /var/lib/kubelet/pki/kubelet.crt"))
	harness.Docker(t, "rename", harness.Worker(), p.Name)
	undo("rename", p.Name, harness.Worker())
	harness.Docker(t, "run", "--detach", "--name", harness.Worker(), "--hostname", harness.Worker(), "--network=none",
		"--volume", p.Path("ca.crt")+":/etc/kubernetes/pki/ca.crt", lab.BaseImage, "sleep", "600")
	undo("rm", "--force", harness.Worker())
	failed := p.Try("load", "--nodes", harness.Worker(), "-o", "json").
		WantStatus(1, "not this cluster's CA", "nothing was written")
	harness.WantEqual(t, "the code", failed.Report().ErrorCode, "wrong-node")
}
