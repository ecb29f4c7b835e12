package loaders

import (
	"context"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/noderuntime"
	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/pkg/detect"
)

// openSharedEngine takes the user's engine for the node's only if it runs one of the node's pods.
func (n *node) openSharedEngine(ctx context.Context) (noderuntime.Runtime, error) {
	docker, err := n.loader.host.engine(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errElsewhere, err)
	}
	containers, err := docker.Containers(ctx, noderuntime.PodUIDLabel)
	if err != nil {
		return nil, err
	}
	uids := n.podUIDs(ctx)
	for _, container := range containers {
		if slices.Contains(uids, container.Labels[noderuntime.PodUIDLabel]) {
			return &noderuntime.Engine{Driver: noderuntime.EngineAPI{Engine: docker}}, nil
		}
	}
	return nil, fmt.Errorf("%w: the engine at %s runs none of its pods", errElsewhere, docker.Host())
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
