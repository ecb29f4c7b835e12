package loaders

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
	"github.com/devload/devload/internal/driver/noderuntime"
	reach "github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

var errNotThisMachine = elsewhere("this machine is not that node")

func (n *node) hasThisHostname() bool {
	hostname, _ := os.Hostname()
	return reach.SameHost(hostname, n.Hostname)
}

// isThisMachine needs no rights. It is no proof for writing, since a machine can host two clusters.
func (n *node) isThisMachine() bool { return n.hasThisHostname() && reach.HasAddress(n.Addresses) }

// openLocal uses containerd's socket if the user may, and otherwise a shell through sudo.
func (n *node) openLocal(ctx context.Context) (noderuntime.Runtime, error) {
	if runtime.GOOS != "linux" || !n.hasThisHostname() && !reach.HasAddress(n.Addresses) {
		return nil, errNotThisMachine
	}
	socket, err := n.localSocket(ctx)
	switch {
	case endsTheSearch(err), isElsewhere(err):
		return nil, err
	case errors.Is(err, fs.ErrNotExist):
		return nil, errNotThisMachine // WSL has the name of its Windows, for one.
	case err == nil && n.Runtime == detect.Containerd:
		return n.openSocket(ctx, socket)
	case err != nil && !errors.Is(err, fs.ErrPermission):
		return nil, deadEndError{fmt.Errorf("%w; check that the node's container runtime runs", err)}
	}
	start := reach.Program("sh")
	if err != nil {
		n.loader.emit(Event{Kind: Prompt, Node: n.Name})
		start = reach.Sudo(n.loader.options.MayPrompt)
	}
	n.loader.prompting.Lock()
	opened, err := n.startShell(ctx, start, false)
	n.loader.prompting.Unlock()
	if err != nil && problem.CodeOf(err) == problem.Failed && !endsTheSearch(err) {
		return nil, deadEndError{problem.NoAccess.Errorf("you may not open %s, and sudo did not help (%w): %s", socket, err, accessAdvice(socket))}
	}
	if err != nil {
		return nil, err
	}
	return n.runtimeBehind(ctx, opened, detect.Route{Via: detect.ViaLocal})
}

// localSocket returns the socket of the node's runtime, and whether it takes a connection.
func (n *node) localSocket(ctx context.Context) (string, error) {
	existing := slices.DeleteFunc(slices.Clone(n.Sockets), isMissing)
	if n.hasOnlyItsUsualSocket(existing) {
		return n.Sockets[0], dial(ctx, n.Sockets[0])
	}
	named := n.kubeletSocket(ctx)
	switch {
	case named != "" && !isMissing(named):
		return named, dial(ctx, named)
	case len(existing) == 0:
		return "", fs.ErrNotExist
	}
	for _, socket := range existing {
		if err := dial(ctx, socket); errors.Is(err, fs.ErrPermission) {
			return socket, err // Root's shell will choose.
		}
	}
	socket, err := n.chooseSocket(ctx, existing, named, func(socket string, uids []string) (answers, runs bool) {
		opened, err := noderuntime.OpenSocket(ctx, socket)
		if err != nil {
			return false, false
		}
		defer opened.Close()
		return true, opened.RunsAnyPod(ctx, uids)
	})
	switch {
	case err == nil:
		return socket, dial(ctx, socket)
	case n.isThisMachine():
		return "", deadEndError{err}
	}
	return "", elsewhere("on this machine, %s", err)
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func dial(ctx context.Context, socket string) error {
	connection, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	return connection.Close()
}

func (n *node) openSocket(ctx context.Context, socket string) (noderuntime.Runtime, error) {
	opened, err := noderuntime.OpenSocket(ctx, socket)
	if err != nil {
		return nil, err
	}
	var authorities []byte
	for _, path := range noderuntime.AuthorityFiles() {
		held, _ := os.ReadFile(path) // Most do not exist.
		authorities = append(authorities, held...)
	}
	hostname, _ := os.Hostname()
	if err := n.prove(ctx, hostname, authorities, func(uids []string) bool { return opened.RunsAnyPod(ctx, uids) }); err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}
