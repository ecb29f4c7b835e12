//go:build wine

package windows

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// MicroK8s on Windows runs in a multipass VM, and multipass.exe cannot carry a load.
// devload must see that the VM is on this machine, and then load through a pod.
func TestMicroK8sInAMultipassVM(t *testing.T) {
	cluster, err := replica.Start(t.Context(), theLab, replica.Options{Product: replica.MicroK8s})
	check(t, err)
	t.Cleanup(func() { check(t, cluster.Delete(t.Context())) })
	node := cluster.Nodes[0]

	p := newProject(t, "old").withStandIn("multipass")
	check(t, copyToMachine(cluster.Kubeconfig, p.path("kubeconfig")))
	p = p.with("KUBECONFIG=kubeconfig", "STANDIN_LOG="+p.path("multipass.log"))
	withVM := func(name string) *project {
		fields := []string{name, node.Address, node.Container, string(replica.Admin)}
		return p.with("STANDIN_VM=" + strings.Join(fields, ","))
	}

	// With a stall allowed to last an hour, a load that waits for one runs into the timeout.
	load := []string{"build", "--load", "--stall-timeout", "1h", "--timeout", "3m"}
	withVM("another-vm").try(load...).wantStatus(1, "devload allow")

	p = withVM(node.Name)
	old := p.load(load...)
	wantPodToPrint(t, cluster, node.Name, p.image(), "old")
	calls, err := os.ReadFile(machine.Path(p.path("multipass.log")))
	check(t, err)
	wantText(t, string(calls), `["exec" "`+node.Name+`" "--" `)

	p.write("message.txt", "new")
	p.load(load...).want(t, "loaded", 1)
	wantPodToPrint(t, cluster, node.Name, p.image(), "new")

	// This cluster is the test's own, so it may be pruned. The old build stays until its pod has gone.
	check(t, process.Retry(t.Context(), 2*time.Minute, func() error {
		if !strings.Contains(p.run("prune", "-o", "json").stdout, old.Ref) {
			return errors.New("prune has not removed the old build")
		}
		return nil
	}))
	listed := p.run("images", "-o", "ref").stdout
	wantEqual(t, "whether the old build is listed", strings.Contains(listed, old.Ref), false)
}
