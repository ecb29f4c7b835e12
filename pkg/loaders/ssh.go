package loaders

import (
	"context"
	"fmt"

	"github.com/devload/devload/internal/base/problem"
	reach "github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// SSH says how to log in to nodes. The zero value leaves it to the user's ssh configuration.
type SSH struct {
	User    string
	Targets map[string]string // Destinations, as ssh takes them, by node name.
}

func (n *node) sshIsSetUp(route detect.Route) bool {
	return route.Via == detect.ViaSSH && n.loader.options.SSH.Targets[n.Name] != ""
}

func (n *node) openSSH(ctx context.Context, route *detect.Route) (*shell, error) {
	options := n.loader.options
	if target := options.SSH.Targets[n.Name]; target != "" {
		route.Target = target
	} else if reach.SSHKnows(ctx, n.Name) {
		route.Target = n.Name
	}
	login := reach.SSHOptions{Destination: route.Target, User: options.SSH.User}
	opened, err := n.startShell(ctx, reach.SSH(login), false)
	if endsTheSearch(err) {
		return nil, err
	}
	askedFor := options.Via == detect.ViaSSH || options.SSH.User != "" || n.sshIsSetUp(*route)
	if err != nil && problem.CodeOf(err) == problem.Failed && options.MayPrompt && askedFor {
		// One at a time, so that the user can tell which node asks.
		n.loader.prompting.Lock()
		defer n.loader.prompting.Unlock()
		n.loader.emit(Event{Kind: Prompt, Node: n.Name})
		login.MayPrompt = true
		opened, err = n.startShell(ctx, reach.SSH(login), false)
	}
	if err != nil && problem.CodeOf(err) == problem.Failed {
		return nil, fmt.Errorf("ssh %s: %w; check that this works without a prompt, or pass --ssh-user", route.Target, err)
	}
	return opened, err
}
