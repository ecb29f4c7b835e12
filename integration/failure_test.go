//go:build integration

package integration

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// The tests of this file are not parallel: they compare or disturb whole nodes.

func everyName(t *testing.T) (names string) {
	t.Helper()
	for _, node := range theLab.Cluster.Nodes {
		names += onNode(t, node, "ctr -n k8s.io images ls")
	}
	return names
}

func TestBadInputChangesNoNode(t *testing.T) {
	p := newProject(t, "never")
	p.run("build")
	docker(t, "save", "--output", p.path("whole.tar"), p.image())
	whole := readFile(t, p.path("whole.tar"))
	p.write("cut.tar", whole[:len(whole)/2])
	p.write("misspelt.yaml", "images:\n  - name: app\n    dockerfil: {context: .}\n")
	kubeconfig := readFile(t, theLab.Cluster.Kubeconfig)
	unreachable := regexp.MustCompile(`server: \S+`).ReplaceAllString(kubeconfig, "server: https://127.0.0.1:1")
	p.write("kubeconfig", unreachable)
	stopped, err := theLab.StartEngine(t.Context(), lab.EngineOptions{})
	check(t, err)
	check(t, stopped.Stop())

	before := everyName(t)
	for _, fault := range []struct {
		code, env, args string
		status          int
		messages        []string
	}{
		{
			"image-not-found", "", "load " + p.image() + " absent:dev", 1,
			[]string{`no image "absent:dev"`, "build or pull"},
		},
		{
			"engine-unreachable", "DOCKER_HOST=" + stopped.Host, "load " + p.image(), 1,
			[]string{"cannot reach the Docker engine", "start Docker"},
		},
		{
			"cluster-unreachable", "KUBECONFIG=kubeconfig", "load", 1,
			[]string{"cannot reach the cluster", "127.0.0.1:1", "--context"},
		},
		{
			"bad-archive", "", "load " + p.image() + " cut.tar", 1,
			[]string{"cut.tar", "truncated", "save the image again"},
		},
		{
			"config", "", "build --load -f misspelt.yaml", 2,
			[]string{"misspelt.yaml:3", `"dockerfil"`, `did you mean "dockerfile"`},
		},
		{"usage", "", "load --cluster=", 2, []string{"--cluster is empty"}},
	} {
		t.Run(fault.code, func(t *testing.T) {
			failed := p.in(t).with(strings.Fields(fault.env)...).try(strings.Fields(fault.args + " -o json")...)
			wantEqual(t, "the code", failed.wantStatus(fault.status, fault.messages...).report().ErrorCode, fault.code)
		})
	}
	wantEqual(t, "the nodes' images", everyName(t), before)
}

func TestOneNodeFailsAndTheOthersAreLoaded(t *testing.T) {
	p := newProject(t, "two of three")
	p.run("build")
	nodes := theLab.Cluster.Nodes
	docker(t, "pause", nodes[2])
	t.Cleanup(func() {
		check(t, process.Run(theLab.Engine.Docker(context.WithoutCancel(t.Context()), "unpause", nodes[2])))
	})
	failed := p.try("load", "-o", "json").wantStatus(1, "on "+nodes[2]+":", "docker unpause").report()
	for i, status := range []string{"loaded", "loaded", "failed"} {
		wantEqual(t, "the status of "+nodes[i], failed.Images[0].Nodes[i].Status, status)
	}
	wantEqual(t, "-o ref after a failure", p.try("load", "-o", "ref").wantStatus(1).stdout, "")
	withRollout := p.try("load", "--rollout", "-o", "json").wantStatus(1, "docker unpause").report()
	wantEqual(t, "the code with --rollout", withRollout.ErrorCode, "node-failed")
	wantPodsToPrint(t, theLab.Cluster, p.image(), "two of three", nodes[:2]...)
}

func TestContainerOfAnotherClusterIsRefused(t *testing.T) {
	p := newProject(t, "misplaced")
	p.run("build")
	undo := func(args ...string) {
		t.Cleanup(func() { check(t, process.Run(theLab.Engine.Docker(context.WithoutCancel(t.Context()), args...))) })
	}
	// This container has the node's name and another CA, as in a second cluster of the same name.
	p.write("ca.crt", onNode(t, worker(), "sed -n '1,/END CERT/p' /var/lib/kubelet/pki/kubelet.crt"))
	docker(t, "rename", worker(), p.name)
	undo("rename", p.name, worker())
	docker(t, "run", "--detach", "--name", worker(), "--hostname", worker(), "--network=none",
		"--volume", p.path("ca.crt")+":/etc/kubernetes/pki/ca.crt", lab.BaseImage, "sleep", "600")
	undo("rm", "--force", worker())
	failed := p.try("load", "--nodes", worker(), "-o", "json").
		wantStatus(1, "not this cluster's CA", "nothing was written")
	wantEqual(t, "the code", failed.report().ErrorCode, "wrong-node")
}
