// Package ownregistry starts and removes devload's own registry in a cluster.
package ownregistry

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net"
	"strconv"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/registry"
)

// DefaultImage is CNCF Distribution.
const DefaultImage = "registry:3"

const dataFolder = "/var/lib/devload-registry"

//go:embed objects.yaml
var objectsTemplate string

type settings struct {
	Namespace, Service, Port, Data string
	Node, Image, Upstream          string
}

// These are the positions of the objects in the template.
const (
	namespaceObject = iota
	configObject
	serviceObject
	deploymentObject
	relayObject
)

func (s settings) object(place int) []byte {
	var text bytes.Buffer
	// The template is fixed and the values are strings, so neither step can fail.
	parsed := template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(objectsTemplate))
	_ = parsed.Execute(&text, s)
	return bytes.Split(text.Bytes(), []byte("\n---\n"))[place]
}

// runningSpec is the pod of the registry that is in the cluster.
func runningSpec(ctx context.Context, api *kube.Client) (corev1.PodSpec, error) {
	running, err := kube.Deployments.Get(ctx, api, registry.OwnNamespace, "registry")
	return running.Spec.Template.Spec, err
}

func canRun(node corev1.Node) bool {
	return node.Labels[corev1.LabelOSStable] == "linux" && kube.NodeIsReady(node)
}

// Image returns the image that a running registry has, or else the default.
func Image(ctx context.Context, api *kube.Client) string {
	image, err := runningImage(ctx, api)
	if err != nil {
		return DefaultImage
	}
	return image
}

// runningImage is like Image, but returns an error if a request fails.
func runningImage(ctx context.Context, api *kube.Client) (string, error) {
	running, err := runningSpec(ctx, api)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return DefaultImage, nil
	case err != nil:
		return "", fmt.Errorf("read the registry's Deployment: %w", err)
	}
	return running.Containers[0].Image, nil
}

// Up creates or updates the registry and waits until every node can pull from it.
// It reports whether the cluster advertises the registry. Another tool's advertisement is left in place.
func Up(ctx context.Context, api *kube.Client, image string) (advertised bool, err error) {
	if _, err := ownNamespace(ctx, api); err != nil {
		return false, err
	}
	_, port, _ := strings.Cut(registry.OwnNodeHost, ":")
	s := settings{
		Namespace: registry.OwnNamespace, Service: registry.OwnService, Port: port, Data: dataFolder, Image: image,
	}
	s.Node, err = dataNode(ctx, api)
	if err != nil {
		return false, err
	}
	if _, err := kube.Namespaces.Apply(ctx, api, "", s.Namespace, s.object(namespaceObject)); err != nil {
		return false, err
	}
	if _, err := kube.ConfigMaps.Apply(ctx, api, s.Namespace, "registry", s.object(configObject)); err != nil {
		return false, err
	}
	service, err := kube.Services.Apply(ctx, api, s.Namespace, s.Service, s.object(serviceObject))
	if err != nil {
		return false, err
	}
	s.Upstream = net.JoinHostPort(service.Spec.ClusterIP, "5000")
	if _, err := kube.Deployments.Apply(ctx, api, s.Namespace, "registry", s.object(deploymentObject)); err != nil {
		return false, err
	}
	// A relay exits if the registry does not answer at its start.
	if err := await(ctx, api, func(state State) bool { return state.Serving }); err != nil {
		return false, err
	}
	if _, err := kube.DaemonSets.Apply(ctx, api, s.Namespace, "relay", s.object(relayObject)); err != nil {
		return false, err
	}
	if err := await(ctx, api, State.Ready); err != nil {
		return false, err
	}
	return advertise(ctx, api)
}

// ownNamespace reports whether the registry's namespace exists. It fails if devload did not make that namespace.
func ownNamespace(ctx context.Context, api *kube.Client) (bool, error) {
	namespace, err := kube.Namespaces.Get(ctx, api, "", registry.OwnNamespace)
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case err == nil && namespace.Labels[kube.ManagedBy] != kube.Manager:
		return true, problem.Config.Errorf("the namespace %s is not devload's, so it is left alone; "+
			"remove it, or name another registry with `devload load --registry HOST`", registry.OwnNamespace)
	}
	return err == nil, err
}

// dataNode is where the registry runs already, or else the first Linux node that is Ready.
func dataNode(ctx context.Context, api *kube.Client) (string, error) {
	nodes, err := api.ListNodes(ctx)
	if err != nil {
		return "", err
	}
	// A guess after a failed request could move the registry away from its data.
	running, err := runningSpec(ctx, api)
	if err != nil && !apierrors.IsNotFound(err) {
		return "", fmt.Errorf("find the node that has the registry's data: %w", err)
	}
	var first string
	for _, node := range nodes {
		if node.Name == running.NodeName {
			return node.Name, nil
		}
		if canRun(node) {
			first = cmp.Or(first, node.Name)
		}
	}
	if first == "" {
		return "", problem.ClusterUnreachable.Errorf(
			"no Linux node is Ready to run the registry; see `kubectl get nodes`")
	}
	return first, nil
}

// advertise gives no host to push to: there is none without a port-forward, and skaffold would try it.
func advertise(ctx context.Context, api *kube.Client) (bool, error) {
	_, err := kube.ConfigMaps.Create(ctx, api, registry.HostingNamespace, corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: registry.HostingName, Labels: map[string]string{kube.ManagedBy: kube.Manager},
		},
		Data: map[string]string{registry.HostingKey: fmt.Sprintf(
			"hostFromContainerRuntime: %s\nhostFromClusterNetwork: %s.%s.svc:5000"+
				"\nhelp: push with `devload load --via registry`\n",
			registry.OwnNodeHost, registry.OwnService, registry.OwnNamespace)},
	})
	if apierrors.IsAlreadyExists(err) {
		return advertisementIsOurs(ctx, api)
	}
	return err == nil, err
}

func advertisementIsOurs(ctx context.Context, api *kube.Client) (bool, error) {
	existing, err := kube.ConfigMaps.Get(ctx, api, registry.HostingNamespace, registry.HostingName)
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("read the ConfigMap %s/%s: %w", registry.HostingNamespace, registry.HostingName, err)
	}
	isManaged := existing.Labels[kube.ManagedBy] == kube.Manager
	return isManaged && strings.Contains(existing.Data[registry.HostingKey], registry.OwnNodeHost), nil
}
