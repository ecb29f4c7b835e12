//go:build wine

package windows

import (
	"os"
	"strings"
	"testing"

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
		return p.with("STANDIN_VM=" + strings.Join([]string{name, node.Address, node.Container, string(replica.Admin)}, ","))
	}

	// With a stall allowed to last an hour, a load that waits for one runs into the timeout.
	load := []string{"build", "--load", "--stall-timeout", "1h", "--timeout", "3m"}
	withVM("another-vm").try(load...).wantStatus(1, "devload allow")

	p = withVM(node.Name)
	p.load(load...)
	wantPodToPrint(t, cluster, node.Name, p.image(), "old")
	calls, err := os.ReadFile(machine.Path(p.path("multipass.log")))
	check(t, err)
	wantText(t, string(calls), `["exec" "`+node.Name+`" "--" "sh" "-c" `)

	p.write("message.txt", "new")
	p.load(load...).want(t, "loaded", 1)
	wantPodToPrint(t, cluster, node.Name, p.image(), "new")
}
