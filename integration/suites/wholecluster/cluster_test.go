//go:build integration

package wholecluster

import (
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// ownCluster is a kind cluster of two nodes for the tests that cannot share the lab's cluster:
// they add a node, break one, or look at everything on it.
type ownCluster struct {
	lab.Cluster
	node string // The worker.
}

func startOwnCluster(t *testing.T) ownCluster {
	t.Helper()
	cluster, err := harness.Lab.CreateCluster(t.Context(), harness.Unique("own"), 1)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, cluster.Delete(t.Context())) })
	c := ownCluster{cluster, cluster.Nodes[1]}
	harness.Apply(t, c, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: crun}, handler: crun}")
	return c
}

func TestWithAClusterOfTheirOwn(t *testing.T) {
	if harness.IsOwnDocker() {
		// This is not parallel, so it has the only cluster to itself before the other tests start.
		c := ownCluster{harness.Lab.Cluster, harness.Worker()}
		t.Run("doctor on containers that do not start", c.doctorOnContainersThatDoNotStart)
		t.Run("advised flags", c.advisedFlags)
		t.Run("prune spares", c.pruneSpares)
		return
	}
	harness.Parallel(t)
	c := startOwnCluster(t)
	t.Run("a kubelet that verifies pulls", func(t *testing.T) {
		c.whileVerifyingPulls(t, func(c verifyingCluster) {
			t.Run("load", c.loadPulledImage)
			t.Run("link", c.linkPulledImage)
		})
	})
	t.Run("prune spares", c.pruneSpares)
}

func TestDoctorKrustletAndDeltasWithAClusterOfTheirOwn(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	c := startOwnCluster(t)
	t.Run("doctor on pods", c.doctorOnPods)
	t.Run("krustlet", c.withKrustlet)
	t.Run("an image from a delta lasts/API", c.followImageFromDelta)
}

func TestMoreWithAClusterOfTheirOwn(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	c := startOwnCluster(t)
	t.Run("doctor on containers that do not start", c.doctorOnContainersThatDoNotStart)
	t.Run("doctor on names", c.doctorOnNames)
	t.Run("a kubelet that verifies pulls", func(t *testing.T) {
		c.whileVerifyingPulls(t, func(c verifyingCluster) {
			t.Run("doctor", c.doctorOnPulledImage)
			t.Run("strict policy", c.loadUnderStrictPolicy)
		})
	})
	t.Run("a runtime with its own snapshotter", c.blobsForAnotherSnapshotter)
	t.Run("advised flags", c.advisedFlags)
	t.Run("doctor on nodes", c.doctorOnNodes)
	t.Run("prune frees the disk", c.pruneFreesTheDisk)
	t.Run("a node joins dev", c.nodeJoinsDev)
	t.Run("an image from a delta lasts/ctr", func(t *testing.T) {
		harness.HidePerl(t, c.node)
		c.followImageFromDelta(t)
	})
}

// use points a project at the cluster, with devload on PATH for the fixes that doctor prints.
func (c ownCluster) use(p *harness.Project) *harness.Project {
	return p.With("KUBECONFIG=" + c.Kubeconfig).Installed()
}

// configureKubelet replaces the worker's settings whose keys start with the prefix, and restarts its kubelet.
// It returns once the settings that the kubelet reports contain the text proof.
func (c ownCluster) configureKubelet(t *testing.T, prefix, lines, proof string) {
	t.Helper()
	// A setting's value may go on in indented lines.
	const script = `sed -i "/^$1/,/^[^ ]/{/^$1/d;/^ /d}" "$0" && echo "$2" >>"$0" && kill $(pidof kubelet)`
	harness.Output(t, c.OnNode(t.Context(), c.node, "sh", "-c", script, kubeletConfig, prefix, lines))
	harness.AwaitKubelet(t, c, c.node, proof)
}

const kubeletConfig = "/var/lib/kubelet/config.yaml"
