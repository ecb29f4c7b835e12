package access

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// This file chooses among a machine's containerds.
// Pods can start only from images in the containerd that the kubelet uses.

// admit proves that a new shell is on the node, unless that is known already, and finds the runtime's socket.
func (n *Node) admit(ctx context.Context, run shell.Run, known proof) (machine.Machine, error) {
	reached, err := machine.Inspect(run, n.Sockets, markerPaths()...)
	if err != nil {
		return reached, err
	}
	hasChoice := !n.hasOnlyItsUsualSocket(reached.Sockets)
	var named string
	if hasChoice {
		named = n.kubeletSocket(ctx)
	}
	if named != "" && !slices.Contains(n.Sockets, named) {
		reached, err = machine.Inspect(run, append([]string{named}, n.Sockets...), markerPaths()...)
		if err != nil {
			return reached, err
		}
	}
	ask := func(socket string, uids []string) machine.PodAnswer {
		return n.runtime().askForPods(run, reached, socket, uids)
	}
	if known == unproved {
		runsAnyPod := func(uids []string) bool { return anySocketRuns(reached.Sockets, uids, ask) }
		if err := n.prove(ctx, reached, runsAnyPod); err != nil {
			return reached, err
		}
	}
	if !hasChoice {
		return reached, nil
	}
	reached.Socket, err = n.chooseSocket(ctx, reached.Sockets, named, ask)
	if err != nil {
		return reached, deadEndError{err}
	}
	return reached, nil
}

// markerPaths are the paths whose presence on a node changes how it is loaded.
func markerPaths() []string { return append(kubelet.Folders(), spegelKeys...) }

// askForPods asks the runtime at a socket whether it runs one of the pods.
type askForPods func(socket string, uids []string) machine.PodAnswer

func anySocketRuns(sockets, uids []string, ask askForPods) bool {
	runsOne := func(socket string) bool { return ask(socket, uids) == machine.RunsOne }
	return len(uids) > 0 && slices.ContainsFunc(sockets, runsOne)
}

// hasOnlyItsUsualSocket is true in the common case, in which there is no socket to choose.
func (n *Node) hasOnlyItsUsualSocket(existing []string) bool {
	return n.Runtime != detect.Containerd || len(existing) == 1 && existing[0] == n.Sockets[0]
}

// kubeletSocket returns the socket that the node's kubelet says it uses, or nothing.
func (n *Node) kubeletSocket(ctx context.Context) string {
	if n.cluster.Detected.Context == "" {
		return ""
	}
	api, err := n.cluster.Clients.API()
	if err != nil {
		return ""
	}
	return kubelet.RuntimeSocket(ctx, api, n.Name)
}

// chooseSocket takes the socket that the kubelet has named. If that socket does not exist,
// it takes the containerd that runs the node's pods, and on a node with no pods, the first that answers.
func (n *Node) chooseSocket(ctx context.Context, existing []string, named string, ask askForPods) (string, error) {
	if slices.Contains(existing, named) {
		return named, nil
	}
	if len(existing) == 1 && named == "" {
		return existing[0], nil
	}
	uids := n.podUIDs(ctx)
	anyWillDo := len(uids) == 0 && named == ""
	var reasons []string
	if named != "" {
		reasons = append(reasons, "the kubelet's socket, "+named+", is not there")
	}
	for _, socket := range existing {
		answer := ask(socket, uids)
		if answer == machine.RunsOne || answer == machine.RunsNone && anyWillDo {
			return socket, nil
		}
		reason := socket + " runs none of the node's pods"
		if answer == machine.NoAnswer {
			reason = socket + " does not answer"
		}
		n.Detailf(ctx, "%s", reason)
		reasons = append(reasons, reason)
	}
	if len(reasons) == 0 {
		reasons = []string{"containerd's socket is not there"}
	}
	return "", fmt.Errorf("%s; check that the node's container runtime runs", strings.Join(reasons, ", and "))
}
