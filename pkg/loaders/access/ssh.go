package access

import (
	"context"
	"fmt"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// SSH says how to log in to nodes. The zero value leaves it to the user's ssh configuration.
type SSH struct {
	User    string
	Targets map[string]string // Destinations, as ssh takes them, by node name.
}

func (n *Node) sshIsSetUp(route detect.Route) bool {
	return route.Via == detect.ViaSSH && n.cluster.options.SSH.Targets[n.Name] != ""
}

// openSSH logs in without a prompt if it can, and puts the destination that it used in the route.
func (n *Node) openSSH(ctx context.Context, route *detect.Route, mayPrompt bool) (*nodeShell, error) {
	options := n.cluster.options
	if target := options.SSH.Targets[n.Name]; target != "" {
		route.Target = target
	} else if shell.SSHHasAlias(ctx, n.Name) {
		route.Target = n.Name
	}
	login := shell.SSHOptions{Destination: route.Target, User: options.SSH.User}
	opened, err := n.startShell(ctx, shell.SSH(login), unproved)
	if endsTheSearch(err) {
		return nil, err
	}
	wasAskedFor := options.Via == detect.ViaSSH || options.SSH.User != "" || n.sshIsSetUp(*route)
	if isFailedLogin(err) && mayPrompt && wasAskedFor {
		opened, err = n.logInWithPrompt(ctx, login)
	}
	if isFailedLogin(err) {
		return nil, fmt.Errorf("ssh %s: %w; check that this works without a prompt, or pass --ssh-user",
			route.Target, err)
	}
	return opened, err
}

// isFailedLogin reports whether a shell did not start. A shell that started and was then refused has an error code.
func isFailedLogin(err error) bool { return err != nil && problem.CodeOf(err) == problem.Failed }

func (n *Node) logInWithPrompt(ctx context.Context, login shell.SSHOptions) (*nodeShell, error) {
	// Nodes ask one at a time, so that the user knows which node is asking.
	n.cluster.prompting.Lock()
	defer n.cluster.prompting.Unlock()
	n.announcePrompt(ctx)
	login.MayPrompt = true
	opened, err := n.startShell(ctx, shell.SSH(login), unproved)
	if err != nil {
		return nil, err
	}
	opened.neededPassword = true
	return opened, nil
}
