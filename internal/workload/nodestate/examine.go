package nodestate

import (
	"context"
	"errors"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders/access"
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

// Examine looks at every node that is not a krustlet, and returns its findings by node name.
func Examine(ctx context.Context, c *access.Cluster, registries []string) map[string]Examination {
	var mu sync.Mutex
	byNode := map[string]Examination{}
	c.EachNode(func(_ int, n *access.Node) {
		if n.Runtime == detect.KrustletRuntime {
			return
		}
		found := Examination{Inventory: Inventory{Node: n.Name, Runtime: n.Runtime}}
		found.Err = found.fill(ctx, n, registries)
		mu.Lock()
		defer mu.Unlock()
		byNode[n.Name] = found
	})
	return byNode
}

// fill stops at the first failure, and keeps what it has found until then.
func (e *Examination) fill(ctx context.Context, n *access.Node, registries []string) (err error) {
	if err := n.Check(ctx).Err; err != nil {
		return err
	}
	if !n.IsConnected() {
		return ErrOnlyPod
	}
	e.Images, err = list(ctx, n)
	if err != nil {
		return err
	}
	conn, err := n.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	names := map[string]digest.Digest{}
	for _, each := range e.Images {
		names[each.Name] = each.ID
	}
	e.Pulls, err = n.ReadPulls(ctx, conn, names)
	if err != nil || n.Runtime != detect.Containerd {
		return err
	}
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	sh, on, err := n.Shell(ctx, conn)
	if err != nil {
		return err
	}
	e.Diagnosis = containerd.Diagnose(ctx, sh, on, containerd.Options{Node: n.Name})
	e.Shell = string(shell.Command(n.ShellCommand(conn)...))
	e.Trust = map[string]Trust{}
	for _, host := range registries {
		e.Trust[host] = examineTrust(shell.Bind(ctx, sh), on, host, n.RuntimeVersion)
	}
	return nil
}

func examineTrust(run shell.Run, on machine.Machine, host, version string) Trust {
	const withCA = false
	state, err := containerd.ReadTrust(run, on, host, version)
	if err != nil {
		state = containerd.AssumeTrust(host, on.Socket, version)
	}
	cause, fix := state.Diagnose(withCA)
	trust := Trust{Cause: cause, File: state.HostsFile, Entry: state.Entry(withCA)}
	if fix != state.Creation(withCA) {
		trust.Setting = state.Setting()
	}
	return trust
}
