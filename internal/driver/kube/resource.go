package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Resource is a kind of object on the API server. An empty namespace means the whole cluster.
type Resource[Object any] struct{ Root, Plural string }

// The roots of the built-in API groups.
const (
	CoreGroup  = "api/v1"
	AppsGroup  = "apis/apps/v1"
	BatchGroup = "apis/batch/v1"
)

// The resources that devload uses.
var (
	Nodes          = Resource[corev1.Node]{CoreGroup, "nodes"}
	Namespaces     = Resource[corev1.Namespace]{CoreGroup, "namespaces"}
	Pods           = Resource[corev1.Pod]{CoreGroup, "pods"}
	ConfigMaps     = Resource[corev1.ConfigMap]{CoreGroup, "configmaps"}
	Events         = Resource[corev1.Event]{CoreGroup, "events"}
	Services       = Resource[corev1.Service]{CoreGroup, "services"}
	RuntimeClasses = Resource[nodev1.RuntimeClass]{"apis/node.k8s.io/v1", "runtimeclasses"}
	Deployments    = Resource[appsv1.Deployment]{AppsGroup, "deployments"}
	DaemonSets     = Resource[appsv1.DaemonSet]{AppsGroup, "daemonsets"}
	ReplicaSets    = Resource[appsv1.ReplicaSet]{AppsGroup, "replicasets"}
	Leases         = Resource[coordinationv1.Lease]{"apis/coordination.k8s.io/v1", "leases"}
)

// ManagedBy is the label on every object that devload creates, and Manager is its value.
const (
	ManagedBy = "app.kubernetes.io/managed-by"
	Manager   = "devload"
)

// Get reads one object.
func (r Resource[Object]) Get(ctx context.Context, c *Client, namespace, name string) (Object, error) {
	return send[Object](ctx, r.object(c, http.MethodGet, namespace, name))
}

// Selector narrows a list. The zero value matches all.
type Selector struct{ Labels, Fields string }

// List reads objects, sorted by namespace and name.
func (r Resource[Object]) List(ctx context.Context, c *Client, namespace string, selector Selector) ([]Object, error) {
	type objectList struct {
		Items []Object `json:"items"`
	}
	list, err := send[objectList](ctx, r.selection(c, namespace, selector))
	return list.Items, err
}

// Create returns the object as the server stored it. The object needs a name of its own, not a generated one:
// a request whose answer is lost is sent again, and then fails with AlreadyExists instead of making a second object.
func (r Resource[Object]) Create(ctx context.Context, c *Client, namespace string, object Object) (Object, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return object, err
	}
	return send[Object](ctx, r.collection(c, http.MethodPost, namespace).
		SetHeader("Content-Type", "application/json").
		Body(body))
}

// Apply makes the object match a YAML manifest, creating it if need be.
func (r Resource[Object]) Apply(
	ctx context.Context, c *Client, namespace, name string, manifest []byte,
) (Object, error) {
	request := r.patch(c, namespace, name, types.ApplyPatchType, manifest).Param("force", "true")
	applied, err := send[Object](ctx, request)
	if err != nil {
		err = fmt.Errorf("apply %s/%s: %w", r.Plural, name, err)
	}
	return applied, err
}

// Patch changes an object in devload's name, and returns it as the server stored it.
func (r Resource[Object]) Patch(
	ctx context.Context, c *Client, namespace, name string, kind types.PatchType, body []byte,
) (Object, error) {
	return send[Object](ctx, r.patch(c, namespace, name, kind, body))
}

// TryPatch changes nothing, and returns the error that Patch would.
func (r Resource[Object]) TryPatch(
	ctx context.Context, c *Client, namespace, name string, kind types.PatchType, body []byte,
) error {
	_, err := send[struct{}](ctx, r.patch(c, namespace, name, kind, body).Param("dryRun", metav1.DryRunAll))
	return err
}

func (r Resource[Object]) patch(c *Client, namespace, name string, kind types.PatchType, body []byte) *rest.Request {
	return r.object(c, http.MethodPatch, namespace, name).
		Param("fieldManager", Manager).
		SetHeader("Content-Type", string(kind)).
		Body(body)
}

// Delete succeeds if the object is gone already.
func (r Resource[Object]) Delete(ctx context.Context, c *Client, namespace, name string) error {
	request := r.object(c, http.MethodDelete, namespace, name).Param("propagationPolicy", "Background")
	_, err := send[struct{}](ctx, request)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// DeletePod deletes this very pod, and not a later one of the same name.
func (c *Client) DeletePod(ctx context.Context, pod corev1.Pod) error {
	body, err := json.Marshal(metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	if err != nil {
		return err
	}
	request := Pods.object(c, http.MethodDelete, pod.Namespace, pod.Name).
		SetHeader("Content-Type", "application/json").
		Body(body)
	_, err = send[struct{}](ctx, request)
	return err
}
