package access

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime"
	"slices"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/pkg/detect"
)

var errNotThisMachine = elsewhere("this machine is not that node")

func (n *Node) hasThisHostname() bool {
	hostname, _ := os.Hostname()
	return machine.SameHost(hostname, n.Hostname)
}

// IsThisMachine compares the host name and addresses, which needs no rights.
// It is not proof enough for writing, since a machine can host two clusters.
func (n *Node) IsThisMachine() bool { return n.hasThisHostname() && machine.HasAddress(n.Addresses) }

// openLocal uses containerd's socket if the user may, and otherwise a shell, through sudo if need be.
func (n *Node) openLocal(ctx context.Context) (*Conn, error) {
	mayBeHere := runtime.GOOS == "linux" && (n.hasThisHostname() || machine.HasAddress(n.Addresses))
	if !mayBeHere {
		return nil, errNotThisMachine
	}
	socket, err := n.localSocket(ctx)
	switch {
	case err == nil && n.Runtime == detect.Containerd:
		return n.openSocket(ctx, socket)
	case err == nil:
		return n.openLocalShell(ctx, shell.Program("sh"), socket)
	case endsTheSearch(err), isElsewhere(err):
		return nil, err
	case errors.Is(err, fs.ErrNotExist):
		return nil, errNotThisMachine // WSL, for one, has the host name of the Windows around it.
	case errors.Is(err, fs.ErrPermission):
		mayPrompt := n.mayPromptToDial()
		if mayPrompt {
			n.announcePrompt(ctx)
		}
		return n.openLocalShell(ctx, shell.Sudo(mayPrompt), socket)
	}
	return nil, deadEndError{fmt.Errorf("%w; check that the node's container runtime runs", err)}
}

func (n *Node) openLocalShell(ctx context.Context, start shell.Starter, socket string) (*Conn, error) {
	n.cluster.prompting.Lock()
	opened, err := n.startShell(ctx, start, unproved)
	n.cluster.prompting.Unlock()
	if isFailedLogin(err) && !endsTheSearch(err) {
		const format = "you may not open %s, and sudo did not help (%w): %s"
		return nil, deadEndError{problem.NoAccess.Errorf(format, socket, err, accessAdvice(socket))}
	}
	if err != nil {
		return nil, err
	}
	return n.openStore(ctx, opened, detect.Route{Via: detect.ViaLocal})
}

// localSocket returns the socket of the node's runtime, and why it takes no connection, if it does not.
func (n *Node) localSocket(ctx context.Context) (string, error) {
	existing := slices.DeleteFunc(slices.Clone(n.Sockets), isMissing)
	if n.hasOnlyItsUsualSocket(existing) {
		return n.Sockets[0], trySocket(ctx, n.Sockets[0])
	}
	named := n.kubeletSocket(ctx)
	switch {
	case named != "" && !isMissing(named):
		return named, trySocket(ctx, named)
	case len(existing) == 0:
		return "", fs.ErrNotExist
	}
	for _, socket := range existing {
		if err := trySocket(ctx, socket); errors.Is(err, fs.ErrPermission) {
			return socket, err // The socket is then chosen through root's shell.
		}
	}
	ask := func(socket string, uids []string) machine.PodAnswer { return n.askLocalSocket(ctx, socket, uids) }
	socket, err := n.chooseSocket(ctx, existing, named, ask)
	switch {
	case err == nil:
		return socket, trySocket(ctx, socket)
	case n.IsThisMachine():
		return "", deadEndError{err}
	}
	return "", elsewhere("on this machine, %s", err)
}

func (n *Node) askLocalSocket(ctx context.Context, socket string, uids []string) machine.PodAnswer {
	api, err := containerd.OpenSocket(ctx, socket, n.containerdOptions())
	if err != nil {
		return machine.NoAnswer
	}
	defer api.Close()
	if api.RunsAnyPod(ctx, uids) {
		return machine.RunsOne
	}
	return machine.RunsNone
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func trySocket(ctx context.Context, socket string) error {
	connection, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	return connection.Close()
}

func (n *Node) openSocket(ctx context.Context, socket string) (*Conn, error) {
	api, err := containerd.OpenSocket(ctx, socket, n.containerdOptions())
	if err != nil {
		return nil, err
	}
	runsAnyPod := func(uids []string) bool { return api.RunsAnyPod(ctx, uids) }
	if err := n.prove(ctx, thisMachine(), runsAnyPod); err != nil {
		api.Close()
		return nil, err
	}
	n.Detailf(ctx, "using containerd's API, since you may open %s", socket)
	return &Conn{store: api, socket: socket}, nil
}

// thisMachine has what the proof of identity needs.
func thisMachine() machine.Machine {
	var here machine.Machine
	here.Hostname, _ = os.Hostname()
	for _, path := range machine.AuthorityFiles() {
		held, _ := os.ReadFile(path) // Most do not exist.
		here.Authorities = append(here.Authorities, held...)
	}
	return here
}
