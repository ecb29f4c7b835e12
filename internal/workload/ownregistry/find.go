package ownregistry

import (
	"context"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/detect"
)

// Found is the cluster's registry. State is set only for devload's own.
type Found struct {
	*detect.Registry
	*State
}

// Find returns the cluster's registry. If that is devload's and is not ready, it returns an error as well.
func Find(ctx context.Context, connections *clients.Clients, cluster *detect.Cluster) (*Found, error) {
	api, err := connections.API()
	if err != nil {
		return nil, err
	}
	found, err := detect.FindRegistry(ctx, connections, cluster)
	if err != nil {
		return nil, err
	}
	if found.Namespace != registry.OwnNamespace {
		return &Found{Registry: found}, nil
	}
	state, err := readState(ctx, api)
	if err != nil {
		return nil, err
	}
	if !state.Ready() {
		err = problem.RegistryUnreachable.Errorf(
			"the registry is not ready; run `devload registry up`. %s", state.Trouble)
	}
	return &Found{Registry: found, State: &state}, err
}
