package detect

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/engine"
	"github.com/devload/devload/internal/kube"
)

// evidence is what has to be asked for beyond the Node objects: once, and only if a node calls for it.
type evidence struct {
	names            []string // Of the context and of its cluster entry. They are only hints.
	k3dContainers    func() []engine.Container
	hasKubeadmConfig func() bool
}

func newEvidence(ctx context.Context, api *kube.Client, nodeEngine string) *evidence {
	return &evidence{
		names: []string{api.Cluster, api.Context},
		k3dContainers: sync.OnceValue(func() []engine.Container {
			docker, err := engine.ConnectTo(ctx, nodeEngine)
			if err != nil {
				return nil
			}
			defer docker.Close()
			containers, _ := docker.Containers(ctx, k3dClusterLabel) // None is no evidence.
			return containers
		}),
		hasKubeadmConfig: sync.OnceValue(func() bool {
			_, err := kube.ConfigMaps.Get(ctx, api, "kube-system", "kubeadm-config")
			return err == nil
		}),
	}
}
