package access

import (
	"context"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// place is where a node is, as far as that can be proved.
type place int

const (
	farAway place = iota
	near          // The node is this machine, or runs in its engine or its VM.
	stopped       // Its container here does not run, so it proves nothing either way.
)

// locate returns where the node is. If the node is not near, it also returns why each route failed to prove that.
func (n *Node) locate(ctx context.Context) (place, routeFailures) {
	if n.isNearWithoutShell(ctx) {
		return near, nil
	}
	var failures routeFailures
	for _, route := range n.Routes {
		if route.OnRequest || route.Via == detect.ViaSSH || route.Via == detect.ViaPod {
			continue
		}
		err := n.proveNear(ctx, route)
		if err == nil {
			n.isNear.Store(true)
			return near, nil
		}
		failures = failures.with(route, err)
		if problem.CodeOf(err) == problem.NodeFailed {
			return stopped, failures
		}
	}
	return farAway, failures
}

// isNearWithoutShell tries the proofs that open none of the node's routes.
func (n *Node) isNearWithoutShell(ctx context.Context) bool {
	return n.IsThisMachine() || n.isNear.Load() || n.answersInLocalVM(ctx)
}

func (n *Node) proveNear(ctx context.Context, route detect.Route) error {
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	if route.Via == detect.ViaLocal {
		return errNotThisMachine
	}
	if err := n.whyNotLocal(ctx, route); err != nil {
		return err
	}
	if route.Via == detect.ViaEngine {
		_, err := n.openSharedEngine(ctx)
		return err
	}
	opened, err := n.openShell(ctx, &route, n.cluster.options.MayPrompt)
	if err == nil {
		opened.Close()
	}
	return err
}

// answersInLocalVM proves that the node is a VM of this machine with one command that reads
// no input and prints little. That also works where the VM's program cannot carry a stream.
func (n *Node) answersInLocalVM(ctx context.Context) bool {
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	for _, route := range n.Routes {
		if route.Via != detect.ViaVM {
			continue
		}
		for _, program := range programsOnPath(route.Provider) {
			isThisNode := n.isBootedAs(ctx, runInVM(ctx, route, program))
			if isThisNode && n.whyNotLocal(ctx, withProgram(route, program)) == nil {
				n.isNear.Store(true)
				return true
			}
		}
	}
	return false
}

// runInVM returns the VM's boot ID and host name, or nothing.
// Its words need no quotes, which not every such program keeps.
func runInVM(ctx context.Context, route detect.Route, program string) []string {
	beforeShell := route.Command[1 : len(route.Command)-1]
	args := slices.Concat(beforeShell, []string{"cat", "/proc/sys/kernel/random/boot_id", "/proc/sys/kernel/hostname"})
	said, _ := shell.Output(ctx, program, args...) // The route's own failure explains any error.
	return strings.Fields(string(said))
}

// isBootedAs compares the boot ID, which a kernel draws at random and its kubelet reports.
func (n *Node) isBootedAs(ctx context.Context, answer []string) bool {
	if len(answer) != 2 || !machine.SameHost(answer[1], n.Hostname) {
		return false
	}
	api, err := n.cluster.Clients.API()
	if err != nil {
		return false
	}
	object, err := kube.Nodes.Get(ctx, api, "", n.Name)
	return err == nil && object.Status.NodeInfo.BootID == answer[0]
}
