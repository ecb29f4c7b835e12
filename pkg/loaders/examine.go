package loaders

import (
	"context"
	"errors"
	"slices"

	"github.com/devload/devload/internal/driver/noderuntime"
	reach "github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// Examination is what can be learnt of a node without changing it.
type Examination struct {
	Inventory
	// The rest is known only for containerd.
	SandboxImage string
	DiskUsed     int                 // In percent; zero if unknown.
	Elsewhere    map[string][]string // The names in containerd's other namespaces.
	Trust        map[string]Trust    // By registry.
	// Shell is the command that starts sh on the node from here, and Ctr what starts ctr in that shell.
	Shell, Ctr string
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

// Examine looks at each node but those of krustlet.
func (l *Loader) Examine(ctx context.Context, registries []string) map[string]Examination {
	accesses := l.Check(ctx)
	l.loading.Lock()
	defer l.loading.Unlock()
	all := make([]Examination, len(l.nodes))
	l.eachNode(func(i int, n *node) {
		switch all[i].Node, all[i].Err = n.Name, accesses[i].Err; {
		case all[i].Err != nil, n.Runtime == detect.KrustletRuntime:
		case n.runtime == nil:
			all[i].Err = ErrOnlyPod
		default:
			n.examine(ctx, registries, &all[i])
		}
	})
	byNode := map[string]Examination{}
	for i, each := range all {
		if l.nodes[i].Runtime != detect.KrustletRuntime {
			byNode[each.Node] = each
		}
	}
	return byNode
}

func (n *node) examine(ctx context.Context, registries []string, e *Examination) {
	if e.Images, e.Err = n.inventory(ctx); e.Err != nil || n.ctr == nil {
		return
	}
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	around := n.ctr.Surroundings(ctx)
	e.SandboxImage, e.DiskUsed, e.Elsewhere = around.SandboxImage, around.DiskUsed, around.Elsewhere
	e.Shell, e.Ctr, e.Trust = n.shellCommand(), n.ctr.Command(), map[string]Trust{}
	for _, host := range registries {
		state, err := n.shell.site.ReadTrust(func(script reach.Script) ([]byte, error) { return n.shell.Run(ctx, script) }, host, n.RuntimeVersion)
		if err != nil {
			state = noderuntime.AssumeTrust(host, n.shell.site.Socket, n.RuntimeVersion)
		}
		cause, fix := state.Diagnose(false)
		if fix == state.Creation(false) {
			fix = ""
		} else {
			fix = state.Setting()
		}
		e.Trust[host] = Trust{Cause: cause, Setting: fix, File: state.HostsFile, Entry: state.Entry(false)}
	}
}

func (n *node) shellCommand() string {
	words := []string{"sudo", "sh"}
	switch n.route.Via {
	case detect.ViaExec, detect.ViaKind:
		words = []string{n.route.Provider, "exec", "-i", n.route.Target, "sh"}
	case detect.ViaSSH:
		if words = []string{"ssh", n.route.Target, "sudo", "sh"}; n.loader.options.SSH.User != "" {
			words = append([]string{"ssh", "-l", n.loader.options.SSH.User}, words[1:]...)
		}
	case detect.ViaVM:
		words = slices.Concat(n.route.Command[:len(n.route.Command)-1], words)
	default:
	}
	return string(reach.Command(words...))
}
