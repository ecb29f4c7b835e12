package session

import (
	"context"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/internal/workload/ownregistry"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// RegistryStatus is the cluster's registry. State is set only for devload's own.
type RegistryStatus struct {
	*detect.Registry
	*ownregistry.State
}

// registryAPI returns the client that found the cluster.
func (s *Session) registryAPI(ctx context.Context) (*kube.Client, error) {
	if err := s.needAPI("a registry"); err != nil {
		return nil, err
	}
	if _, err := s.Cluster(ctx); err != nil {
		return nil, err
	}
	return s.clients.API()
}

// guardedAPI is registryAPI for a cluster that devload may write to.
func (s *Session) guardedAPI(ctx context.Context) (*kube.Client, error) {
	api, err := s.registryAPI(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.Connect(ctx); err != nil {
		return nil, err
	}
	if err := s.loader.MayWrite(ctx); err != nil {
		return nil, err
	}
	return api, nil
}

// RegistryUp starts devload's registry in the cluster. An empty serverImage means the one that runs, or the default.
func (s *Session) RegistryUp(ctx context.Context, serverImage string) error {
	api, err := s.guardedAPI(ctx)
	if err != nil {
		return err
	}
	if serverImage == "" {
		serverImage = ownregistry.Image(ctx, api)
	} else if _, err := image.ParseName(serverImage); err != nil {
		return err
	}
	s.loadServerImage(ctx, serverImage)
	done := event.StartTask(ctx, "starting the registry")
	advertised, err := ownregistry.Up(ctx, api, serverImage)
	done()
	if err == nil && !advertised {
		event.Warnf(ctx, "the ConfigMap %s/%s is someone else's and was left alone; "+
			"devload prefers its own registry while that is up", registry.HostingNamespace, registry.HostingName)
	}
	return err
}

// loadServerImage spares the nodes a pull, if this machine has the image.
func (s *Session) loadServerImage(ctx context.Context, name string) {
	images, err := image.Open(ctx, s.imageOptions(), s.resolve(ctx, s.resolver(), name).Source)
	if err != nil {
		return
	}
	defer images.Close()
	if _, err := s.loader.Load(ctx, images.Images); err != nil {
		event.Warnf(ctx, "nodes will have to pull the registry's image: %s", err)
	}
}

// RegistryStatus finds the cluster's registry. If that is devload's and is not ready, it returns both it and an error.
func (s *Session) RegistryStatus(ctx context.Context) (*RegistryStatus, error) {
	api, err := s.registryAPI(ctx)
	if err != nil {
		return nil, err
	}
	found, err := detect.FindRegistry(ctx, s.clients, s.cluster)
	if err != nil {
		return nil, err
	}
	if found.Namespace != registry.OwnNamespace {
		return &RegistryStatus{Registry: found}, nil
	}
	state, err := ownregistry.Status(ctx, api)
	if err != nil {
		return nil, err
	}
	if !state.Ready() {
		err = problem.RegistryUnreachable.Errorf(
			"the registry is not ready; run `devload registry up`. %s", state.Trouble)
	}
	return &RegistryStatus{Registry: found, State: &state}, err
}

// RegistryDown removes devload's registry and the images in it.
func (s *Session) RegistryDown(ctx context.Context) error {
	api, err := s.guardedAPI(ctx)
	if err != nil {
		return err
	}
	defer event.StartTask(ctx, "removing the registry")()
	return ownregistry.Down(ctx, api)
}
