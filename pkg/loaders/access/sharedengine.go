package access

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/store/docker"
	"github.com/devload/devload/pkg/detect"
)

// openSharedEngine uses the user's engine as the node's store, once it is proved to be the node's runtime.
func (n *Node) openSharedEngine(ctx context.Context) (*Conn, error) {
	users, err := n.cluster.Clients.NodeEngine(ctx)
	if err != nil {
		return nil, elsewhere("%s", err)
	}
	if err := n.proveEngine(ctx, users); err != nil {
		return nil, err
	}
	return &Conn{store: docker.OfEngine(users)}, nil
}

// containersToInspect bounds the questions to an engine that turns out not to be the node's.
const containersToInspect = 8

// proveEngine looks for one of the node's containers. Docker Desktop leaves Kubernetes' containers out of its listings,
// and a new cluster has no others, so they are also asked for by their IDs.
func (n *Node) proveEngine(ctx context.Context, users *engine.Engine) error {
	listed, err := users.Containers(ctx, machine.PodUIDLabel)
	if err != nil {
		return err
	}
	uids := n.podUIDs(ctx)
	isOfNode := func(c engine.Container) bool { return slices.Contains(uids, c.Labels[machine.PodUIDLabel]) }
	if slices.ContainsFunc(listed, isOfNode) {
		return nil
	}
	api, err := n.cluster.Clients.API()
	if err != nil {
		return err
	}
	ids, err := api.ContainerIDs(ctx, n.Name)
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("list the node's pods: %w", err)
	}
	for _, id := range ids[:min(len(ids), containersToInspect)] {
		container, err := users.Container(ctx, id)
		if err != nil || container != nil && container.ID == id {
			return err
		}
	}
	if len(ids) == 0 && n.isNamedLike(ctx, users, api) {
		return nil
	}
	return elsewhere("the engine at %s runs none of its pods", users.Host())
}

// isNamedLike is the weaker proof, for a desktop product whose node has no container to ask for yet.
// A machine runs such a product only once.
func (n *Node) isNamedLike(ctx context.Context, users *engine.Engine, api *kube.Client) bool {
	isDesktop := slices.Contains([]detect.Type{detect.DockerDesktop, detect.OrbStack}, n.cluster.Detected.Type)
	if !isDesktop || !isLocalAddress(users.Host()) {
		return false
	}
	system, err := users.System(ctx)
	if err != nil {
		return false
	}
	object, err := kube.Nodes.Get(ctx, api, "", n.Name)
	return err == nil && machine.SameHost(system.Hostname, n.Hostname) && system.Name == object.Status.NodeInfo.OSImage
}
