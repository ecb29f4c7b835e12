//go:build integration

package wholecluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// blobsForAnotherSnapshotter gives the worker a runtime that unpacks images for itself, as Kata does.
func (c ownCluster) blobsForAnotherSnapshotter(t *testing.T) {
	p := c.use(harness.NewLargeProject(t, "one"))
	harness.AfterADelta(p, c.node)

	restart := func(script string) {
		harness.OnNode(t, c.node, script+" && kill -KILL $(pidof containerd)")
		harness.Eventually(t, func() error {
			return process.Run(c.OnNode(t.Context(), c.node, "crictl", "inspecti", p.Image()))
		})
	}
	const config = "/etc/containerd/config.toml"
	restart(`cp ` + config + ` /config.kept && printf '%s\n' ` +
		`'[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.own]' 'runtime_type = "io.containerd.runc.v2"' ` +
		`'snapshotter = "native"' >>` + config)
	defer restart("mv /config.kept " + config)
	harness.Apply(t, c, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: own}, handler: own}")
	wantToRun := func(t *testing.T, message string) {
		t.Helper()
		p.In(t).Load("build", "--load", "--nodes", c.node).WantDeltas(t, 0)
		started := harness.Pod{Node: c.node, Image: p.Image(), Spec: "runtimeClassName: own"}.Start(t, c)
		harness.WantEqual(t, "the output", harness.LogsOf(t, c, started), message)
	}
	t.Run("API", func(t *testing.T) { wantToRun(t, "two") })
	t.Run("ctr", func(t *testing.T) {
		harness.HidePerl(t, c.node)
		p.Say("three")
		wantToRun(t, "three")
	})
}

// followImageFromDelta takes an image that arrived as a delta through all that may happen to it on a node.
func (c ownCluster) followImageFromDelta(t *testing.T) { //nolint:thelper // It is the test itself.
	p := c.use(harness.NewLargeProject(t, "whole"))
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY . /\nCMD [\"sh\", \"-c\", \"cat /message.txt; sleep 600\"]\n")
	load := func(message string) harness.Report {
		p.Say(message)
		return p.Load("build", "--load", "--nodes", c.node)
	}
	countDeltas := func() string {
		return harness.OnNode(t, c.node,
			`for key in $(ctr -n k8s.io snapshots ls | awk '/Committed/ { print $1 }'); do `+
				`ctr -n k8s.io snapshots info $key; done | grep -c dev.devload.patched || true`)
	}
	load("whole").WantDeltas(t, 0)
	load("first edit").WantDeltas(t, 1)
	load("second edit").WantDeltas(t, 1)
	harness.WantEqual(t, "the number of snapshots from deltas", countDeltas(), "2")

	t.Log("a prune of its predecessors, and a restart of containerd")
	p.Run("prune", "--nodes", c.node)
	harness.WantEqual(t, "the number of snapshots from deltas", countDeltas(), "1")
	harness.OnNode(t, c.node, "kill -KILL $(pidof containerd)")
	harness.Eventually(t,
		func() error { return process.Run(c.OnNode(t.Context(), c.node, "crictl", "inspecti", p.Image())) })
	// Disk pressure would evict any other pod.
	user := harness.Pod{Node: c.node, Image: p.Image(), Spec: "priorityClassName: system-node-critical"}.Start(t, c)
	harness.WantEqual(t, "the output", harness.LogsOf(t, c, user), "second edit")

	t.Log("the kubelet's collector, which takes every build but the one in use")
	unused := load("unused").WantDeltas(t, 1).Images[0].ID
	c.collectImages(t, unused)
	harness.WantEqual(t, "the number of snapshots from deltas", countDeltas(), "1")
	load("second edit")
	harness.WantPodsToPrint(t, c, p.Image(), "second edit", c.node)

	t.Log("a later image that is built on it")
	later := c.use(harness.EmptyProject(t))
	later.Write("Dockerfile", "FROM "+p.Image()+"\n"+
		"RUN rm -r /sources/package0 && sed -i s/second/later/ /message.txt\n")
	later.Load("build", "--load", "--nodes", c.node).Want(t, "loaded", 1)
	harness.WantPodsToPrint(t, c, later.Image(), "later edit", c.node)

	t.Log("nothing is left once the images are gone")
	harness.Kubectl(t, c, "delete", "pods", "--field-selector=spec.nodeName="+c.node)
	harness.OnNode(t, c.node, "crictl rmi "+p.Image()+" "+later.Image())
	harness.Eventually(t, func() error {
		if left := countDeltas(); left != "0" {
			return fmt.Errorf("%s snapshots from deltas are left", left)
		}
		return nil
	})
}

// collectImages has the worker's kubelet remove unused images, until this one is gone.
func (c ownCluster) collectImages(t *testing.T, id string) {
	t.Helper()
	// Disk pressure calls the collector within seconds. By itself, it runs only every five minutes.
	wantFree := func(share string) {
		const script = `sed -i 's/imagefs.available: .*/imagefs.available: %s/' %s && kill $(pidof kubelet)`
		harness.OnNode(t, c.node, fmt.Sprintf(script, share, kubeletConfig))
		harness.AwaitKubelet(t, c, c.node, `"imagefs.available":"`+share+`"`)
	}
	c.configureKubelet(t, "imageMinimumGCAge", "imageMinimumGCAge: 1ms", `"imageMinimumGCAge":"1ms"`)
	wantFree("99.9%")
	defer wantFree("0%")
	harness.Eventually(t, func() error {
		if strings.Contains(harness.OnNode(t, c.node, "crictl images --quiet"), id) {
			return fmt.Errorf("the kubelet has not removed %s", id)
		}
		return nil
	})
}
