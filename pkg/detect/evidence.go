package detect

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/clients"
)

// evidence is what a recogniser may need beyond the Node objects. Each part is fetched once, and only on demand.
type evidence struct {
	names            []string // The kubeconfig's names for the cluster and the context. They are only hints.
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
			containers, _ := docker.Containers(ctx, k3dClusterLabel) // If this fails, the node's name decides.
			return containers
		}),
		hasKubeadmConfig: sync.OnceValue(func() bool {
			_, err := kube.ConfigMaps.Get(ctx, api, "kube-system", "kubeadm-config")
			return err == nil
		}),
	}
}
