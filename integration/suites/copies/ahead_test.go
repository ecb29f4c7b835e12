//go:build integration

package copies

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/devload/devload/integration/harness"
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

	var open sync.Map
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, isOpen := open.Load(request.URL.Path); !isOpen {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer gate.Close()

	build := func(ending string) harness.Outcome {
		p, step := harness.EmptyProject(t), harness.Unique("step")
		p.Write("Dockerfile", "FROM "+base.Image()+" AS first\nFROM first\n"+
			"RUN --network=host until wget -q -O /dev/null "+gate.URL+"/"+step+"; do sleep 0.2; done; "+ending+"\n")
		wait := p.Start(p.Command("build", "--load", "--cluster", "kind/"+nodes.Cluster, "-o", "json"))
		harness.Eventually(t, func() error {
			if got := held(); got != "3 layers, 0 names, 1 leases" {
				return fmt.Errorf("during the build, the node has %s", got)
			}
			return nil
		})
		open.Store("/"+step, true)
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
