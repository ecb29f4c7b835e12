package detect

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/driver/clients"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/kube"
)

// evidence is what has to be asked for beyond the Node objects: once, and only if a node calls for it.
type evidence struct {
	names            []string // Of the context and of its cluster entry. They are only hints.
	k3dContainers    func() []engine.Container
	hasKubeadmConfig func() bool
}

func newEvidence(ctx context.Context, api *kube.Client, connections *clients.Clients) *evidence {
	return &evidence{
		names: []string{api.Cluster, api.Context},
		k3dContainers: sync.OnceValue(func() []engine.Container {
			docker, err := connections.NodeEngine(ctx)
			if err != nil {
				return nil
			}
			containers, _ := docker.Containers(ctx, k3dClusterLabel) // None is no evidence.
			return containers
		}),
		hasKubeadmConfig: sync.OnceValue(func() bool {
			_, err := kube.ConfigMaps.Get(ctx, api, "kube-system", "kubeadm-config")
			return err == nil
		}),
	}
}
