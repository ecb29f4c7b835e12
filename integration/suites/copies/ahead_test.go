//go:build integration

package copies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// TestTheBaseGoesAheadOfTheBuild has builds that last until the test has seen the base on the node.
func TestTheBaseGoesAheadOfTheBuild(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	nodes := harness.StartBareNodes(t, &harness.Lab.Engine, 1)
	held := func() string {
		return harness.OnNode(t, nodes.Names[0], "ctr -n k8s.io leases create --id collect >/dev/null; "+
			"ctr -n k8s.io leases rm --sync collect >/dev/null; "+
			"echo $(ctr -n k8s.io snapshots ls | grep -c Committed) layers, "+
			"$(ctr -n k8s.io images ls --quiet | wc -l) names, $(ctr -n k8s.io leases ls --quiet | wc -l) leases")
	}
	base := newLargeProject(t, "base")
	base.Run("build")

	build := func(ending string) harness.Outcome {
		// The builds share a cache folder, in which the second one leaves a file for the first.
		p, gate := harness.EmptyProject(t), "RUN --mount=type=cache,target=/gate,id="+harness.Unique("gate")
		p.Write("Dockerfile", "FROM "+base.Image()+" AS first\nFROM first\n"+
			gate+" until [ -e /gate/open ]; do sleep 0.2; done; "+ending+"\n")
		p.Write("Opener", "FROM "+lab.BaseImage+"\n"+gate+" touch /gate/open /"+p.Name+"\n")
		wait := p.Start(p.Command("build", "--load", "--cluster", "kind/"+nodes.Cluster, "-o", "json"))
		harness.Eventually(t, func() error {
			if got := held(); got != "3 layers, 0 names, 1 leases" {
				return fmt.Errorf("during the build, the node has %s", got)
			}
			return nil
		})
		p.Docker("buildx", "build", "--file", "Opener", ".")
		return wait()
	}

	build("false").WantStatus(1)
	harness.WantEqual(t, "what a failed build leaves", held(), "0 layers, 0 names, 0 leases")

	node := build("touch /built").WantStatus(0).Report().Images[0].Nodes[0]
	if node.LayersCopied != 3 || node.LayersSent != 1 {
		t.Errorf("got %+v, want the base copied and one layer sent", node)
	}
	if got := held(); !strings.HasPrefix(got, "4 layers") || !strings.HasSuffix(got, " 0 leases") {
		t.Errorf("after the load, the node has %s", got)
	}
}
