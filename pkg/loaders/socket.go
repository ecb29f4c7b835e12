package loaders

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/pkg/detect"
)

// This file chooses among a machine's containerds. An image in any but the kubelet's would start no pod.

// socketProbe reports whether the containerd at a socket answers, and whether it runs one of the pods.
type socketProbe func(socket string, uids []string) (answers, runs bool)

// hasOnlyItsUsualSocket is the common case, in which there is nothing to ask.
func (n *node) hasOnlyItsUsualSocket(existing []string) bool {
	return n.Runtime != detect.Containerd || len(existing) == 1 && existing[0] == n.Sockets[0]
}

// kubeletSocket returns the socket that the node's kubelet says it uses, or nothing.
func (n *node) kubeletSocket(ctx context.Context) string {
	if n.loader.cluster.Context == "" {
		return ""
	}
	api, err := n.loader.host.api()
	if err != nil {
		return ""
	}
	return api.RuntimeSocket(ctx, n.Name)
}

// chooseSocket is for a kubelet that names no socket, or names the missing one. It takes the
// containerd that runs the node's pods, and on a node with no pods, the first that answers.
func (n *node) chooseSocket(ctx context.Context, existing []string, missing string, probe socketProbe) (string, error) {
	if len(existing) == 1 && missing == "" {
		return existing[0], nil
	}
	uids := n.podUIDs(ctx)
	var reasons []string
	if missing != "" {
		reasons = append(reasons, "the kubelet's socket, "+missing+", is not there")
	}
	for _, socket := range existing {
		answers, runs := probe(socket, uids)
		switch {
		case runs, answers && len(uids) == 0 && missing == "":
			return socket, nil
		case answers:
			reasons = append(reasons, socket+" runs none of the node's pods")
		default:
			reasons = append(reasons, socket+" does not answer")
		}
		n.note(reasons[len(reasons)-1])
	}
	if len(reasons) == 0 {
		reasons = []string{"containerd's socket is not there"}
	}
	return "", fmt.Errorf("%s; check that the node's container runtime runs", strings.Join(reasons, ", and "))
}

// admit proves that a new shell is on the node, unless it is proved already, and finds the runtime there.
func (n *node) admit(ctx context.Context, run noderuntime.Run, proved bool) (noderuntime.Site, error) {
	site, err := noderuntime.Inspect(run, n.Sockets)
	if err != nil {
		return site, err
	}
	settled := n.hasOnlyItsUsualSocket(site.Sockets)
	var named string
	if !settled {
		named = n.kubeletSocket(ctx)
	}
	if named != "" && !slices.Contains(n.Sockets, named) {
		site, err = noderuntime.Inspect(run, append([]string{named}, n.Sockets...))
	}
	if err == nil && !proved {
		err = n.prove(ctx, site.Hostname, site.Authorities, func(uids []string) bool {
			return site.RunsAnyPod(run, engineProgram(n.Runtime), uids)
		})
	}
	switch {
	case err != nil, settled:
		return site, err
	case slices.Contains(site.Sockets, named):
		site.Socket = named
		return site, nil
	}
	site.Socket, err = n.chooseSocket(ctx, site.Sockets, named, func(socket string, uids []string) (answers, runs bool) {
		return site.AskForPods(run, "", socket, uids)
	})
	if err != nil {
		return site, deadEndError{err}
	}
	return site, nil
}
