package access

import (
	"context"
	"slices"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// Shell returns the shell of a connection to containerd, and what was found on the node. The connection owns the shell.
func (n *Node) Shell(ctx context.Context, conn *Conn) (_ shell.Runner, _ machine.Machine, err error) {
	if conn.shell == nil {
		// The local socket needed no shell, and has proved that this machine is the node.
		conn.shell, err = n.startShell(ctx, shell.Program("sh"), proved)
		if err != nil {
			return nil, machine.Machine{}, err
		}
	}
	return conn.shell, conn.shell.machine, nil
}

// ShellCommand returns what a user types to get a root shell on the node, by a connection's route.
func (n *Node) ShellCommand(conn *Conn) []string {
	route := conn.route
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
