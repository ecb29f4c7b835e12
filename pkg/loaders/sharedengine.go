package loaders

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/noderuntime"
	reach "github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// openSharedEngine takes the user's engine for the node's runtime, if it can be proved to be that.
func (n *node) openSharedEngine(ctx context.Context) (noderuntime.Runtime, error) {
	docker, err := n.loader.host.engine(ctx)
	if err != nil {
		return nil, elsewhere("%s", err)
	}
	if err := n.proveEngine(ctx, docker); err != nil {
		return nil, err
	}
	return &noderuntime.Engine{Driver: noderuntime.EngineAPI{Engine: docker}}, nil
}

// containersToInspect bounds the questions to an engine that turns out to be another.
const containersToInspect = 8

// proveEngine looks for one of the node's containers. Docker Desktop leaves Kubernetes' own out
// of its listings, and a new cluster has no others, so they are also asked for by their IDs.
func (n *node) proveEngine(ctx context.Context, docker *engine.Engine) error {
	listed, err := docker.Containers(ctx, noderuntime.PodUIDLabel)
	if err != nil {
		return err
	}
	uids := n.podUIDs(ctx)
	if slices.ContainsFunc(listed, func(c engine.Container) bool { return slices.Contains(uids, c.Labels[noderuntime.PodUIDLabel]) }) {
		return nil
	}
	api, err := n.loader.host.api()
	if err != nil {
		return err
	}
	ids, err := api.ContainerIDs(ctx, n.Name)
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("list the node's pods: %w", err)
	}
	for _, id := range ids[:min(len(ids), containersToInspect)] {
		container, err := docker.Container(ctx, id)
		if err != nil || container != nil && container.ID == id {
			return err
		}
	}
	if len(ids) == 0 && n.isNamedLike(ctx, docker, api) {
		return nil
	}
	return elsewhere("the engine at %s runs none of its pods", docker.Host())
}

// isNamedLike is the weaker proof, for a desktop product whose node has no container to ask for yet.
// A machine runs such a product only once.
func (n *node) isNamedLike(ctx context.Context, docker *engine.Engine, api *kube.Client) bool {
	if !slices.Contains([]detect.Type{detect.DockerDesktop, detect.OrbStack}, n.loader.cluster.Type) || !isLocalAddress(docker.Host()) {
		return false
	}
	system, err := docker.System(ctx)
	if err != nil {
		return false
	}
	object, err := kube.Nodes.Get(ctx, api, "", n.Name)
	return err == nil && reach.SameHost(system.Hostname, n.Hostname) && system.Name == object.Status.NodeInfo.OSImage
}

// adopt names the images that a shared engine holds already, so that nothing is read or sent.
func (j *job) adopt(ctx context.Context) error {
	if j.route.Via != detect.ViaEngine || j.loader.options.DryRun {
		return nil
	}
	docker, err := j.loader.host.engine(ctx)
	if err != nil {
		return err
	}
	for _, it := range j.items {
		if it.variant.EngineID == "" {
			continue
		}
		stored, err := docker.Image(ctx, it.variant.EngineID.String())
		if problem.CodeOf(err) == problem.ImageNotFound {
			continue
		}
		for _, name := range []string{it.ref, it.name} {
			if err == nil {
				err = docker.Tag(ctx, stored.ID.String(), name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
