//go:build integration

package wholecluster

import (
	"testing"

	"github.com/devload/devload/integration/harness"
)

// nodeJoinsDev takes the worker out of the cluster, and lets its kubelet register it again while dev runs.
func (c ownCluster) nodeJoinsDev(t *testing.T) {
	p := c.use(harness.NewService(t))
	p.Say(p.Name)
	harness.Kubectl(t, c, "delete", "node", c.node)
	d := p.Dev()
	d.Await(`  build .*  load `)
	harness.Output(t, c.OnNode(t.Context(), c.node, "sh", "-c", "kill $(pidof kubelet)"))
	d.Await(`^Node ` + c.node + ` has joined`)
	d.Await(`  build .*  load `)
	harness.WantPodsToPrint(t, c, p.Image(), p.Name, c.node)
	d.Interrupt()
}
