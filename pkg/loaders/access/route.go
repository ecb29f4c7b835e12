package access

import (
	"context"
	"errors"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// nodeShell is a node's shell, and what was found there when it last connected.
type nodeShell struct {
	*shell.Shell
	machine        machine.Machine
	neededPassword bool
}

// proof says whether it is already known that a shell is on the right node.
type proof bool

const (
	unproved proof = false
	proved   proof = true
)

// open follows a route to the node's store, and proves that it is this node's.
// It may fill in the route's program or target.
func (n *Node) open(ctx context.Context, route *detect.Route) (*Conn, error) {
	if route.Via == detect.ViaEngine {
		return n.openSharedEngine(ctx)
	}
	if route.Via == detect.ViaLocal {
		return n.runtime().openLocal(ctx)
	}
	opened, err := n.openShell(ctx, route, n.mayPromptToDial())
	if err != nil {
		return nil, err
	}
	return n.openStore(ctx, opened, *route)
}

// openStore returns a connection that owns the shell. If it fails, it closes the shell.
func (n *Node) openStore(ctx context.Context, opened *nodeShell, route detect.Route) (*Conn, error) {
	behind, err := n.runtime().open(ctx, opened, route)
	if err != nil {
		opened.Close()
		return nil, deadEndError{err}
	}
	return &Conn{store: behind, shell: opened}, nil
}

func (n *Node) openShell(ctx context.Context, route *detect.Route, mayPrompt bool) (*nodeShell, error) {
	switch {
	case route.Via == detect.ViaSSH:
		return n.openSSH(ctx, route, mayPrompt)
	case route.Via == detect.ViaPod:
		return n.openPod(ctx)
	case route.Provider == "docker":
		return n.openContainer(ctx, route.Target)
	}
	return n.openByProgram(ctx, route)
}

// startShell admits the shell anew each time that it connects, since a name may meanwhile belong to another machine.
func (n *Node) startShell(ctx context.Context, start shell.Starter, known proof) (*nodeShell, error) {
	opened := &nodeShell{}
	opened.Shell = shell.New(start, func(ctx context.Context, run shell.Run) (err error) {
		opened.machine, err = n.runtime().admit(ctx, run, known)
		return err
	})
	if err := opened.Connect(ctx); err != nil {
		return nil, err
	}
	return opened, nil
}

func (n *Node) openContainer(ctx context.Context, name string) (*nodeShell, error) {
	engine, err := n.cluster.Clients.NodeEngine(ctx)
	if err != nil {
		return nil, err
	}
	return n.startShell(ctx, shell.Container(engine, name), unproved)
}

func (n *Node) openPod(ctx context.Context) (*nodeShell, error) {
	api, err := n.cluster.Clients.API()
	if err != nil {
		return nil, err
	}
	options := shell.PodOptions{Node: n.Name, Namespace: n.cluster.PodNamespace(api), Borrowed: n.programFolders()}
	// The API server puts the pod on this node, so that needs no further proof.
	return n.startShell(ctx, shell.Pod(api, options), proved)
}

// programFolders lists the folders of programs that the node is sure to have.
// A pod that mounted a missing folder would create it on the node.
func (n *Node) programFolders() []string {
	clusterType := n.cluster.Detected.Type
	switch {
	case clusterType == detect.K3d:
		return []string{"/bin"}
	case clusterType == detect.RancherDesktop || n.Platform.Architecture != "amd64":
		return []string{"/bin", "/usr", "/lib"}
	}
	return []string{"/bin", "/usr", "/lib", "/lib64"}
}

// ErrNoShell means that only a pod could reach the node, and a pod sees its files read-only.
var ErrNoShell = errors.New("no route leads to a shell on the node")

// EditFiles gives a function a shell that can write the node's files. Calls for one node take turns.
func (n *Node) EditFiles(ctx context.Context, edit func(shell.Run, machine.Machine) error) error {
	n.editing.Lock()
	defer n.editing.Unlock()
	opened, err := n.openWritableShell(ctx)
	if err != nil {
		return err
	}
	defer opened.Close()
	run := func(script shell.Script) ([]byte, error) {
		ctx, watch := n.Watch(ctx)
		defer watch.Stop()
		return opened.Run(ctx, script)
	}
	return edit(run, opened.machine)
}

func (n *Node) openWritableShell(ctx context.Context) (*nodeShell, error) {
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	for _, route := range n.Routes {
		isUnasked := route.OnRequest && !n.sshIsSetUp(route)
		if isUnasked || route.Via == detect.ViaPod || route.Via == detect.ViaEngine {
			continue
		}
		opened, err := n.openGuardedShell(ctx, route)
		if err == nil {
			return opened, nil
		}
	}
	return nil, ErrNoShell
}

func (n *Node) openGuardedShell(ctx context.Context, route detect.Route) (*nodeShell, error) {
	if route.Via == detect.ViaLocal {
		if !n.IsThisMachine() {
			return nil, errNotThisMachine
		}
		return n.startShell(ctx, shell.Sudo(n.cluster.options.MayPrompt), unproved)
	}
	if err := n.guard(ctx, route); err != nil {
		return nil, err
	}
	opened, err := n.openShell(ctx, &route, n.cluster.options.MayPrompt)
	if err != nil {
		return nil, err
	}
	if err := n.guardOpened(ctx, route); err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}
