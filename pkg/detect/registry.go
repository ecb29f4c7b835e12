package detect

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/clients"
)

// Registry is a registry that a cluster pulls from. Its addresses are HOST[:PORT][/PREFIX].
type Registry struct {
	Push string `json:"push,omitempty"` // Its address for this machine. Empty if that needs a port-forward.
	Pull string `json:"pull"`           // Its address for pods.
	// Namespace and Service are set if it runs in the cluster, where a port-forward can reach it.
	Namespace string `json:"namespace,omitempty"`
	Service   string `json:"service,omitempty"`
	Evidence  string `json:"evidence"`
}

// FindRegistry returns devload's own registry, or else the one that the cluster advertises or comes with.
func FindRegistry(ctx context.Context, connections *clients.Clients, cluster *Cluster) (*Registry, error) {
	if cluster.Context == "" {
		return nil, problem.Usage.Errorf("a registry is found and checked through the API server, " +
			"which --cluster does without; use --context")
	}
	api, err := connections.API()
	if err != nil {
		return nil, err
	}
	own, ownErr := ifVisible(kube.Services.Get(ctx, api, registry.OwnNamespace, registry.OwnService))
	if own != nil {
		return &Registry{
			Pull:      registry.OwnNodeHost,
			Namespace: registry.OwnNamespace,
			Service:   registry.OwnService,
			Evidence:  "`devload registry up` started it",
		}, nil
	}
	hosting, hostingErr := ifVisible(kube.ConfigMaps.Get(ctx, api, registry.HostingNamespace, registry.HostingName))
	service, serviceErr := ifVisible(kube.Services.Get(ctx, api, "container-registry", "registry"))
	if err := cmp.Or(ownErr, hostingErr, serviceErr); err != nil {
		return nil, problem.ClusterUnreachable.Errorf("look for the cluster's registry: %w; "+
			"try again, or name one with `devload load --registry HOST`", err)
	}
	advertised := advertisedRegistry(hosting)
	addOn := microK8sRegistry(service)
	if addOn != nil && (advertised == nil || advertised.Push == addOn.Push) {
		return addOn, nil
	}
	if advertised == nil && cluster.Type == K3d {
		advertised = k3dRegistry(ctx, connections, cluster)
	}
	if advertised == nil {
		missing := problem.NoRegistry.Errorf("cluster %s has no registry that devload can find; "+
			"run `devload registry up`, or name one with `devload load --registry HOST`", cluster.Name)
		return nil, cmp.Or(context.Cause(ctx), missing)
	}
	return advertised, nil
}

// ifVisible returns nil for an object that is absent or forbidden. Any other failure stays an error,
// since treating the object as absent would choose another registry.
func ifVisible[Object any](object Object, err error) (*Object, error) {
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &object, nil
}

// advertisedRegistry reads the ConfigMap local-registry-hosting. It returns nil if that ConfigMap is absent or invalid.
func advertisedRegistry(found *corev1.ConfigMap) *Registry {
	if found == nil {
		return nil
	}
	text := strings.NewReader(found.Data[registry.HostingKey])
	documents, _ := yamlfile.Read(registry.HostingKey, text, yamlfile.MaxSize)
	if len(documents) == 0 {
		return nil
	}
	hosting, err := yamlfile.Decode[struct {
		Host        string `yaml:"host"`
		FromRuntime string `yaml:"hostFromContainerRuntime"`
	}](documents[0])
	if err != nil || hosting.Host == "" {
		return nil
	}
	return &Registry{
		Push: hosting.Host, Pull: cmp.Or(hosting.FromRuntime, hosting.Host),
		Evidence: fmt.Sprintf("the ConfigMap %s/%s names it", registry.HostingNamespace, registry.HostingName),
	}
}

func microK8sRegistry(service *corev1.Service) *Registry {
	if service == nil || len(service.Spec.Ports) == 0 || service.Spec.Ports[0].NodePort == 0 {
		return nil
	}
	host := fmt.Sprintf("localhost:%d", service.Spec.Ports[0].NodePort)
	return &Registry{
		Push:      host,
		Pull:      host,
		Namespace: service.Namespace,
		Service:   service.Name,
		Evidence:  "MicroK8s's registry add-on is enabled",
	}
}

func k3dRegistry(ctx context.Context, connections *clients.Clients, cluster *Cluster) *Registry {
	docker, err := connections.NodeEngine(ctx)
	if err != nil {
		return nil
	}
	containers, _ := docker.Containers(ctx, k3dRoleLabel+"=registry") // If this fails, no registry is found.
	for _, each := range containers {
		outside := each.Labels["k3s.registry.port.external"]
		inside := each.Labels["k3s.registry.port.internal"]
		if each.Labels[k3dClusterLabel] == cluster.Name && outside != "" && inside != "" {
			return &Registry{
				Push:     "localhost:" + outside,
				Pull:     each.Name + ":" + inside,
				Evidence: "k3d runs it as container " + each.Name,
			}
		}
	}
	return nil
}
