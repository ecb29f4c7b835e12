package access

import (
	"context"
	"fmt"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/machine"
)

// prove accepts a machine only if it is this very node. Two clusters can share
// every name, so it must also hold this cluster's CA, or run one of the node's pods.
func (n *Node) prove(ctx context.Context, reached machine.Machine, runsAnyPod func(uids []string) bool) error {
	if n.cluster.Detected.Context == "" {
		return nil // The user chose the containers themselves, by their labels.
	}
	named := machine.SameHost(reached.Hostname, n.Name)
	if named && n.cluster.isOwnAuthority(ctx, reached.Authorities) {
		return nil
	}
	uids := n.podUIDs(ctx)
	if runsAnyPod(uids) {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	identity := fmt.Sprintf("calls itself %q", reached.Hostname)
	switch {
	case named && len(reached.Authorities) == 0:
		identity = "has this node's name but no CA file that devload can read,"
	case named:
		identity = "has this node's name but not this cluster's CA,"
	}
	pods := "runs none of the node's pods"
	if len(uids) == 0 {
		pods = "this context lists no pod on the node to know it by"
	}
	return problem.WrongNode.Errorf("the machine reached %s and %s, so nothing was written to it; "+
		"check --context, and the engine (--node-engine) or SSH target that leads to the node",
		identity, pods)
}

func (c *Cluster) isOwnAuthority(ctx context.Context, held []byte) bool {
	api, err := c.Clients.API()
	return err == nil && api.HasAuthority(ctx, held)
}

// podUIDs lists the node's pods. If they cannot be read, it returns none, and they then prove nothing.
func (n *Node) podUIDs(ctx context.Context) []string {
	if n.cluster.Detected.Context == "" {
		return nil
	}
	api, err := n.cluster.Clients.API()
	if err != nil {
		return nil
	}
	uids, _ := api.PodUIDs(ctx, n.Name)
	return uids
}
