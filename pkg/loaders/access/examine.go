package access

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/pkg/detect"
)

// Examination is what can be learnt of a node without changing it.
type Examination struct {
	Inventory
	Pulls kubelet.Pulls
	// The rest is known only for containerd.
	containerd.Diagnosis
	Trust map[string]Trust // By registry.
	// Shell is the command that starts sh on the node from here.
	Shell string
}

// Trust says why a node would not speak plain HTTP to a registry.
type Trust struct {
	Cause string
	// Setting is a change to containerd's configuration that has to come first, if any.
	Setting     string
	File, Entry string // The hosts.toml that it needs.
}

// ErrOnlyPod means that a node could be examined only through a pod, which would be a change.
var ErrOnlyPod = errors.New("only a pod can reach it, and none is started for a diagnosis")

// Examine looks at each node but those of krustlet, and returns what it finds by their names.
func (c *Cluster) Examine(ctx context.Context, registries []string) map[string]Examination {
	all := make([]Examination, len(c.Nodes))
	c.EachNode(func(i int, n *Node) {
		if n.Runtime != detect.KrustletRuntime {
			all[i] = n.examine(ctx, registries)
		}
	})
	byNode := map[string]Examination{}
	for _, each := range all {
		if each.Node != "" {
			byNode[each.Node] = each
		}
	}
	return byNode
}

func (n *Node) examine(ctx context.Context, registries []string) Examination {
	found := Examination{Inventory: Inventory{Node: n.Name, Runtime: n.Runtime}}
	found.Err = n.check(ctx).Err
	if found.Err == nil && !n.IsConnected() {
		found.Err = ErrOnlyPod
	}
	if found.Err == nil {
		found.Images, found.Err = n.list(ctx)
	}
	if found.Err == nil {
		found.Pulls, found.Err = n.examinePulls(ctx, found.Images)
	}
	if found.Err == nil && n.Runtime == detect.Containerd {
		found.Err = n.examineContainerd(ctx, registries, &found)
	}
	return found
}

func (n *Node) examinePulls(ctx context.Context, images []store.Record) (kubelet.Pulls, error) {
	conn, err := n.Acquire(ctx)
	if err != nil {
		return kubelet.Pulls{}, err
	}
	defer conn.Release()
	names := map[string]digest.Digest{}
	for _, each := range images {
		names[each.Name] = each.ID
	}
	return n.ReadPulls(ctx, conn, names)
}

func (n *Node) examineContainerd(ctx context.Context, registries []string, found *Examination) error {
	conn, err := n.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	if conn.shell == nil {
		// The local socket needed no shell, and has proved that this machine is the node.
		conn.shell, err = n.startShell(ctx, shell.Program("sh"), proved)
		if err != nil {
			return err
		}
	}
	found.Diagnosis = containerd.Diagnose(ctx, conn.shell, conn.shell.machine, n.containerdOptions())
	found.Shell = string(shell.Command(n.shellCommand(conn.route)...))
	found.Trust = map[string]Trust{}
	for _, host := range registries {
		found.Trust[host] = n.examineTrust(ctx, conn.shell, host)
	}
	return nil
}

func (n *Node) examineTrust(ctx context.Context, opened *nodeShell, host string) Trust {
	const withCA = false
	state, err := containerd.ReadTrust(shell.Bind(ctx, opened), opened.machine, host, n.RuntimeVersion)
	if err != nil {
		state = containerd.AssumeTrust(host, opened.machine.Socket, n.RuntimeVersion)
	}
	cause, fix := state.Diagnose(withCA)
	trust := Trust{Cause: cause, File: state.HostsFile, Entry: state.Entry(withCA)}
	if fix != state.Creation(withCA) {
		trust.Setting = state.Setting()
	}
	return trust
}

// shellCommand is what a user types to get a root shell on the node.
func (n *Node) shellCommand(route detect.Route) []string {
	rootShell := []string{"sudo", "sh"}
	user := n.cluster.options.SSH.User
	switch {
	case route.Via == detect.ViaExec, route.Via == detect.ViaKind:
		return []string{route.Provider, "exec", "-i", route.Target, "sh"}
	case route.Via == detect.ViaSSH && user != "":
		return slices.Concat([]string{"ssh", "-l", user, route.Target}, rootShell)
	case route.Via == detect.ViaSSH:
		return slices.Concat([]string{"ssh", route.Target}, rootShell)
	case route.Via == detect.ViaVM:
		return slices.Concat(route.Command[:len(route.Command)-1], rootShell)
	}
	return rootShell
}
