package loaders

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders/access"
)

// findRegistry returns the registry that the options name, or else the cluster's.
func (l *Loader) findRegistry(ctx context.Context) (*detect.Registry, error) {
	chosen := l.options.Registry
	found, err := detect.FindRegistry(ctx, l.cluster.Clients, l.cluster.Detected)
	switch {
	case problem.CodeOf(err) == problem.Usage:
		return nil, err
	case chosen.Push != "" && (err != nil || found.Push != chosen.Push):
		found = &detect.Registry{Push: chosen.Push, Pull: chosen.Push}
	case err != nil:
		return nil, err
	}
	found.Pull = cmp.Or(chosen.Pull, found.Pull)
	return found, nil
}

// reachRegistry returns the registry with an address that this machine can push to, until stop.
func (l *Loader) reachRegistry(ctx context.Context) (found *detect.Registry, stop func(), err error) {
	if err := l.cluster.MayWrite(ctx); err != nil {
		return nil, nil, err
	}
	found, err = l.findRegistry(ctx)
	if err != nil {
		return nil, nil, err
	}
	if found.Service == "" || l.reachesNodePort(ctx, found.Push) {
		return found, func() {}, nil
	}
	api, err := l.cluster.Clients.API()
	if err != nil {
		return nil, nil, err
	}
	port, err := openServicePort(ctx, api, found.Namespace, found.Service)
	if err != nil {
		return nil, nil, problem.RegistryUnreachable.Default(err)
	}
	found.Push = port.Address.String()
	return found, port.Close, nil
}

// reachesNodePort makes a trial connection, since a NodePort is on this machine's loopback
// only if this machine is a node, and even then not under nftables.
func (l *Loader) reachesNodePort(ctx context.Context, host string) bool {
	if host == "" || !slices.ContainsFunc(l.cluster.Nodes, (*access.Node).IsThisMachine) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	opened, err := registry.Open(ctx, host+"/devload", registry.Pull, registry.Options{})
	if err != nil {
		return false
	}
	opened.Close()
	return true
}
