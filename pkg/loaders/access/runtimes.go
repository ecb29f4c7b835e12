package access

import (
	"context"
	"fmt"
	"strings"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/internal/store/crio"
	"github.com/devload/devload/internal/store/docker"
	"github.com/devload/devload/internal/store/kind"
	"github.com/devload/devload/pkg/detect"
)

// nodeRuntime is what differs among runtimes on the way to their stores.
type nodeRuntime struct {
	// open returns the store behind a shell that has been admitted.
	open func(context.Context, *nodeShell, detect.Route) (store.Store, error)
	// openLocal connects to the node if that is this machine.
	openLocal func(context.Context) (*Conn, error)
	// admit proves that a new shell is on the node, and finds the runtime there.
	admit func(context.Context, shell.Run, proof) (machine.Machine, error)
	// askForPods is used by admit, and to choose among several sockets.
	askForPods func(run shell.Run, on machine.Machine, socket string, uids []string) machine.PodAnswer
}

// runtime is the one place that chooses a store's package.
func (n *Node) runtime() nodeRuntime {
	r := nodeRuntime{openLocal: n.openLocal, admit: n.admit, askForPods: containerd.AskForPods}
	switch n.Runtime {
	case detect.Containerd:
		r.open = n.openContainerd
	case detect.Docker:
		r.open, r.askForPods = n.openDocker, docker.AskForPods
	case detect.CRIO:
		r.open, r.askForPods = n.openCRIO, machine.AskCRIForPods
	case detect.KrustletRuntime:
		r.open, r.openLocal, r.admit = n.openKrustlet, n.openLocalKrustlet, n.admitKrustlet
	default:
		r.open = n.refuseRuntime
	}
	return r
}

func (n *Node) containerdOptions() containerd.Options {
	return containerd.Options{Node: n.Name, Platform: n.Platform}
}

func (n *Node) openContainerd(ctx context.Context, opened *nodeShell, route detect.Route) (store.Store, error) {
	options := n.containerdOptions()
	if route.Via == detect.ViaKind {
		n.Detailf(ctx, "using kind's own import and ctr, since the route kind was asked for")
		ctr, err := containerd.OpenCtr(ctx, opened, opened.machine, options)
		if err != nil {
			return nil, err
		}
		cluster := n.cluster.Detected.Name
		return &kind.Store{Ctr: ctr, Cluster: cluster, Provider: route.Provider, Container: route.Target}, nil
	}
	if route.Via == detect.ViaExec {
		// A node's container has only one containerd, so its ctr has the version that the node reports.
		options.CtrVersion = strings.TrimPrefix(n.RuntimeVersion, "v")
	}
	return containerd.Open(ctx, opened.Shell, opened.machine, options)
}

func (n *Node) openDocker(_ context.Context, opened *nodeShell, _ detect.Route) (store.Store, error) {
	return docker.Open(opened, opened.machine)
}

func (n *Node) openCRIO(_ context.Context, opened *nodeShell, _ detect.Route) (store.Store, error) {
	return crio.Open(opened, opened.machine)
}

func (n *Node) refuseRuntime(context.Context, *nodeShell, detect.Route) (store.Store, error) {
	return nil, fmt.Errorf("devload cannot load its runtime, %q; use `devload load --via registry`", n.Runtime)
}
