package contract

import (
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/containerdtest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

// startForeignContainerd returns the containerd of another cluster, which runs a pod of that cluster.
func startForeignContainerd(t *testing.T) *containerdtest.Server {
	t.Helper()
	const podUID = "the-pod-of-another-cluster"
	foreign := containerdtest.Start(t)
	foreign.AddSandbox(t, podUID)
	listPodForCrictl(t, foreign, podUID)
	return foreign
}

func TestContainerdThatRunsNoneOfTheNodesPodsGetsNothing(t *testing.T) {
	t.Parallel()
	for _, via := range []detect.Via{detect.ViaLocal, detect.ViaVM, detect.ViaSSH} {
		t.Run(string(via), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, via, "node-a")
			foreign := startForeignContainerd(t)
			c.detected.Nodes[0].Sockets = []string{foreign.Socket}

			report, err := c.load(t, build("one"), loaders.Options{Options: access.Options{Via: via, Allowed: allow}})
			wantFailure(t, report, err, "runs none of the node's pods")
			wantCode(t, err, problem.WrongNode)
			wantNoWritesTo(t, foreign)
			c.wantNoWrites(t)
		})
	}
}

func TestOfTwoContainerdsTheOneWithTheNodesPodsGetsTheImage(t *testing.T) {
	t.Parallel()
	onEachNodeRoute(t, func(t *testing.T, via detect.Via) { //nolint:thelper // It is the test itself.
		c := startCluster(t, via, "node-a")
		foreign := startForeignContainerd(t)
		c.detected.Nodes[0].Sockets = []string{foreign.Socket, c.nodes[0].Socket}

		c.mustLoad(t, build("one"), loaders.Loaded, 2)
		c.wantOutput(t, appName, "one")
		wantNoWritesTo(t, foreign)
	})
}
