package loaders

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/detect"
)

// host is this machine's connections, which all nodes share. Each opens on first use.
type host struct {
	api        func() (*kube.Client, error)
	nodeEngine string

	mu     sync.Mutex
	docker *engine.Engine
}

func newHost(cluster *detect.Cluster) *host {
	return &host{nodeEngine: cluster.NodeEngine, api: sync.OnceValues(func() (*kube.Client, error) { return kube.Open(cluster.Kubeconfig, cluster.Context) })}
}

func (h *host) engine(ctx context.Context) (_ *engine.Engine, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.docker == nil {
		h.docker, err = engine.ConnectTo(ctx, h.nodeEngine)
	}
	return h.docker, err
}

func (h *host) close() {
	if h.docker != nil {
		h.docker.Close()
	}
}
