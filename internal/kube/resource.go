package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Resource is a kind of object on the API server. An empty namespace means the whole cluster.
type Resource[Object any] struct{ root, plural string }

const coreGroup, appsGroup = "api/v1", "apis/apps/v1"

// The resources that devload uses.
var (
	Nodes          = Resource[corev1.Node]{coreGroup, "nodes"}
	Namespaces     = Resource[corev1.Namespace]{coreGroup, "namespaces"}
	Pods           = Resource[corev1.Pod]{coreGroup, "pods"}
	ConfigMaps     = Resource[corev1.ConfigMap]{coreGroup, "configmaps"}
	Services       = Resource[corev1.Service]{coreGroup, "services"}
	RuntimeClasses = Resource[nodev1.RuntimeClass]{"apis/node.k8s.io/v1", "runtimeclasses"}
	Deployments    = Resource[appsv1.Deployment]{appsGroup, "deployments"}
	DaemonSets     = Resource[appsv1.DaemonSet]{appsGroup, "daemonsets"}
)

// Batch is a resource of the batch group, decoded into as much of it as the caller needs.
func Batch[Object any](plural string) Resource[Object] {
	return Resource[Object]{"apis/batch/v1", plural}
}

// ManagedBy is the label on all that devload creates, and Manager its value.
const (
	ManagedBy = "app.kubernetes.io/managed-by"
	Manager   = "devload"
)

func (r Resource[Object]) path(namespace string, rest ...string) []string {
	path := []string{r.root}
	if namespace != "" {
		path = append(path, "namespaces", url.PathEscape(namespace))
	}
	path = append(path, r.plural)
	for _, part := range rest {
		path = append(path, url.PathEscape(part))
	}
	return path
}

// Get reads one object.
func (r Resource[Object]) Get(ctx context.Context, c *Client, namespace, name string) (Object, error) {
	return request[Object](ctx, c, call{method: http.MethodGet, path: r.path(namespace, name)})
}

// Selector narrows a list. The zero value takes all.
type Selector struct{ Labels, Fields string }

// List reads objects, sorted by namespace and name.
func (r Resource[Object]) List(ctx context.Context, c *Client, namespace string, selector Selector) ([]Object, error) {
	query := url.Values{}
	for key, value := range map[string]string{"labelSelector": selector.Labels, "fieldSelector": selector.Fields} {
		if value != "" {
			query.Set(key, value)
		}
	}
	list, err := request[struct {
		Items []Object `json:"items"`
	}](ctx, c, call{method: http.MethodGet, path: r.path(namespace), query: query})
	return list.Items, err
}

// Create returns the object as the server stored it.
func (r Resource[Object]) Create(ctx context.Context, c *Client, namespace string, object Object) (Object, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return object, err
	}
	return request[Object](ctx, c, call{method: http.MethodPost, path: r.path(namespace), body: body})
}

// Apply makes the object match a YAML manifest, creating it if need be.
func (r Resource[Object]) Apply(ctx context.Context, c *Client, namespace, name string, manifest []byte) (Object, error) {
	applied, err := request[Object](ctx, c, call{
		method: http.MethodPatch, path: r.path(namespace, name), query: url.Values{"fieldManager": {Manager}, "force": {"true"}},
		body: manifest, contentType: "application/apply-patch+yaml",
	})
	if err != nil {
		err = fmt.Errorf("apply %s/%s: %w", r.plural, name, err)
	}
	return applied, err
}

// Delete succeeds if the object is gone already.
func (r Resource[Object]) Delete(ctx context.Context, c *Client, namespace, name string) error {
	_, err := request[struct{}](ctx, c, call{
		method: http.MethodDelete, path: r.path(namespace, name), query: url.Values{"propagationPolicy": {"Background"}},
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
