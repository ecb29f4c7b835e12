//go:build wine

package windows

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// MicroK8s on Windows runs in a multipass VM, and multipass.exe cannot carry a load.
// devload must see that the VM is on this machine, and then load through a pod.
func TestMicroK8sInAMultipassVM(t *testing.T) {
	cluster := harness.StartReplica(t, replica.Options{Product: replica.MicroK8s})
	node := cluster.Nodes[0]

	p := newProject(t, "old").withFake("multipass")
	harness.Check(t, copyToMachine(cluster.Kubeconfig, p.path("kubeconfig")))
	p = p.with("KUBECONFIG=kubeconfig", "FAKE_LOG="+p.path("multipass.log"))
	withVM := func(name string) *project {
		fields := []string{name, node.Address, node.Container, string(replica.Admin)}
		return p.with("FAKE_VM=" + strings.Join(fields, ","))
	}

	// With a stall allowed to last an hour, a load that waits for one runs into the timeout.
	load := []string{"build", "--load", "--stall-timeout", "1h", "--timeout", "3m"}
	withVM("another-vm").try(load...).WantStatus(1, "devload allow")

	p = withVM(node.Name)
	old := p.load(load...)
	t.Run("the old build runs", func(t *testing.T) { // Its pod goes when this subtest ends.
		harness.WantPodsToPrint(t, cluster, p.image(), "old", node.Name)
	})
	calls, err := os.ReadFile(machine.Path(p.path("multipass.log")))
	harness.Check(t, err)
	harness.WantText(t, string(calls), `["exec" "`+node.Name+`" "--" `)

	p.write("message.txt", "new")
	p.load(load...).Want(t, "loaded", 1)
	harness.WantPodsToPrint(t, cluster, p.image(), "new", node.Name)

	// This cluster is the test's own, so it may be pruned. The old build stays until its pod has gone.
	harness.Check(t, process.Retry(t.Context(), 2*time.Minute, func() error {
		if !strings.Contains(p.run("prune", "-o", "json").Stdout, old.Images[0].Ref) {
			return errors.New("prune has not removed the old build")
		}
		return nil
	}))
	listed := p.run("images", "-o", "ref").Stdout
	harness.WantEqual(t, "whether the old build is listed", strings.Contains(listed, old.Images[0].Ref), false)
}
