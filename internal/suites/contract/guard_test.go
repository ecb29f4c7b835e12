package contract

import (
	"context"
	"testing"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

func TestGuardRefusesARemoteCluster(t *testing.T) {
	t.Parallel()
	answers := map[string]func(context.Context, *detect.Cluster) bool{
		"nobody to ask": nil,
		"answer no":     func(context.Context, *detect.Cluster) bool { return false },
	}
	routes := map[string]detect.Via{
		"best route": "",
		"ssh":        detect.ViaSSH,
		"pod":        detect.ViaPod,
		"registry":   detect.ViaRegistry,
	}
	for answerName, answer := range answers {
		for routeName, via := range routes {
			t.Run(routeName+", "+answerName, func(t *testing.T) {
				t.Parallel()
				c := startCluster(t, detect.ViaSSH, "node-a")
				options := loaders.Options{Registry: loaders.Registry{Push: c.Registry.Host, Fallback: true}}
				// A pod that an open guard lets through never starts here, so the test would wait for it.
				options.Options = access.Options{Via: via, Allowed: answer, StallTimeout: 5 * time.Second}

				report, err := c.load(t, build("one"), options)
				wantFailure(t, report, err, "may be production")
				wantCode(t, err, problem.NotAllowed)
				wantCode(t, c.connect(t, options).MayWrite(t.Context()), problem.NotAllowed)
				if calls := c.nodes[0].TakeCalls(); len(calls) > 0 {
					t.Errorf("containerd got the call %s, want none at all", calls[0].Method)
				}
				c.wantNoWrites(t)
			})
		}
	}
}

func TestGuardPassesARemoteClusterThatIsAllowed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaSSH, "node-a")
	options := loaders.Options{Options: access.Options{Allowed: allow}}

	check(t, c.connect(t, options).MayWrite(t.Context()))
	_, err := c.load(t, build("one"), options)
	check(t, err)
	c.wantOutput(t, appName, "one")
}

func TestGuardPassesAClusterOnThisMachine(t *testing.T) {
	t.Parallel()
	onEachNodeRoute(t, func(t *testing.T, via detect.Via) { //nolint:thelper // It is the test itself.
		c := startCluster(t, via, "node-a")
		check(t, c.connect(t, loaders.Options{}).MayWrite(t.Context()))
	})
}

// What is written to the API server reaches every node, so leaving the remote node out must not help.
func TestGuardRefusesAClusterWithOneRemoteNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "near")
	c.via = detect.ViaSSH
	c.addNode(t, "remote")

	loader := c.connect(t, loaders.Options{Options: access.Options{Nodes: []string{"near"}}})
	wantCode(t, loader.MayWrite(t.Context()), problem.NotAllowed)
}

func TestCommandLineRefusesARemoteClusterUntilItIsAllowed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaSSH, "node-a")
	c.AddDeployment("app", appName)

	c.devload(t, 1, "load", save(t, "one")).wantCode(t, problem.NotAllowed)
	c.devload(t, 1, "load", save(t, "one"), "--rollout").wantCode(t, problem.NotAllowed)
	c.devload(t, 1, "load", save(t, "one"), "--allow-context", "another").wantCode(t, problem.NotAllowed)
	c.devload(t, 1, "registry", "up").wantCode(t, problem.NotAllowed)
	c.wantNoWrites(t)

	c.devload(t, 0, "load", save(t, "one"), "--allow-context", kubetest.Context)
	c.wantOutput(t, appName, "one")

	c.devload(t, 0, "allow")
	c.devload(t, 0, "load", save(t, "two"))
	c.wantOutput(t, appName, "two")

	t.Log("another cluster under the same context name")
	other := startCluster(t, detect.ViaSSH, "node-a")
	other.devload(t, 1, "load", save(t, "one")).wantCode(t, problem.NotAllowed)
	other.wantNoWrites(t)
}
