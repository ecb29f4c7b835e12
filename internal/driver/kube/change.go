package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Change is what to set in a workload. All else stays as it is.
type Change struct {
	Annotations    map[string]string
	PodAnnotations map[string]string // Those of its template. A pod has none apart from its own.
	Images         []ImageField
}

// objectPatch is a strategic merge for a workload, for a template within it, or for a pod.
type objectPatch struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Annotations     map[string]string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Spec struct {
		JobTemplate    *objectPatch     `json:"jobTemplate,omitempty"`
		Template       *objectPatch     `json:"template,omitempty"`
		InitContainers []containerPatch `json:"initContainers,omitempty"`
		Containers     []containerPatch `json:"containers,omitempty"`
		Volumes        []corev1.Volume  `json:"volumes,omitempty"`
	} `json:"spec,omitzero"`
}

type containerPatch struct {
	Name            string            `json:"name"`
	Image           string            `json:"image"`
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
}

func (c Change) patchFor(kind Kind) *objectPatch {
	patch := c.podPatch()
	if kind != KindPod {
		template := patch
		patch = &objectPatch{}
		patch.Spec.Template = template
	}
	if kind == KindCronJob {
		job := patch
		patch = &objectPatch{}
		patch.Spec.JobTemplate = job
	}
	patch.Metadata.Annotations = c.Annotations
	return patch
}

func (c Change) podPatch() *objectPatch {
	pod := &objectPatch{}
	pod.Metadata.Annotations = c.PodAnnotations
	for _, field := range c.Images {
		container := containerPatch{Name: field.Name, Image: field.Image, ImagePullPolicy: field.Policy}
		switch field.Role {
		case RoleContainer:
			pod.Spec.Containers = append(pod.Spec.Containers, container)
		case RoleSidecar, RoleInitContainer:
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
		case RoleVolume:
			volume := corev1.Volume{Name: field.Name}
			volume.Image = &corev1.ImageVolumeSource{Reference: field.Image, PullPolicy: field.Policy}
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
		}
	}
	return pod
}

// IsIn reports whether a workload has the images and the template that the change would give it.
func (c Change) IsIn(w Workload) bool {
	for key, value := range c.PodAnnotations {
		if w.Kind != KindPod && w.Spec.Template.Annotations[key] != value {
			return false
		}
	}
	return !slices.ContainsFunc(c.Images, func(f ImageField) bool { return f.In(w.Spec.Template.Spec) != f })
}

// Change patches a workload, and returns its new metadata. Disown should follow.
//
// A change to its spec fails with a conflict unless the workload is still exactly w. Otherwise the merge could
// overwrite another's image, or bring back a container that has been renamed.
func (c *Client) Change(ctx context.Context, w Workload, change Change) (metav1.ObjectMeta, error) {
	patch := change.patchFor(w.Kind)
	if len(change.Images) > 0 || len(change.PodAnnotations) > 0 {
		patch.Metadata.ResourceVersion = w.ResourceVersion
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return w.ObjectMeta, err
	}
	request := w.Kind.resource().patch(c, w.Namespace, w.Name, types.StrategicMergePatchType, body)
	changed, err := send[metav1.PartialObjectMetadata](ctx, request)
	return changed.ObjectMeta, err
}

// Disown leaves the fields that devload has changed without a manager.
//
// A server-side apply, as by Helm 4, is refused if it would change a field that another manager has set.
// Anyone may change a field that has no manager. The server offers no way to write and disown in one request.
func (c *Client) Disown(ctx context.Context, w Workload) error {
	const removal = `[{"op": "test", "path": "/metadata/managedFields/%[1]d/manager", "value": %[2]q},
		{"op": "test", "path": "/metadata/managedFields/%[1]d/operation", "value": "Update"},
		{"op": "remove", "path": "/metadata/managedFields/%[1]d"}]`
	for try := 1; ; try++ {
		at := slices.IndexFunc(w.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == Manager && entry.Operation == metav1.ManagedFieldsOperationUpdate
		})
		if at < 0 {
			return nil
		}
		body := fmt.Appendf(nil, removal, at, Manager)
		_, err := send[struct{}](ctx, w.Kind.resource().patch(c, w.Namespace, w.Name, types.JSONPatchType, body))
		if !apierrors.IsInvalid(err) || try == maxTries {
			return err
		}
		// The server sorts the entries by time, so a controller's write has moved devload's.
		w, err = c.Workload(ctx, w.Kind, w.Namespace, w.Name)
		if err != nil {
			return err
		}
	}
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
