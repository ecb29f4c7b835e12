package rollout

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
)

// change is what a rollout sets in a workload. All else stays as it is. The zero value sets nothing.
type change struct {
	images         []workload.ImageField
	annotations    map[string]string
	podAnnotations map[string]string // They go into its template. A bare pod has no template, and does not get them.
}

func (c change) isEmpty() bool { return len(c.images) == 0 && len(c.podAnnotations) == 0 }

// isIn reports whether a workload has the images and the template that the change would give it.
func (c change) isIn(w workload.Workload) bool {
	for key, value := range c.podAnnotations {
		if w.Kind != workload.Pod && w.Spec.Template.Annotations[key] != value {
			return false
		}
	}
	return !slices.ContainsFunc(c.images, func(f workload.ImageField) bool { return f.In(w.Spec.Template.Spec) != f })
}

// mergeFor returns the request's body, which the server refuses with a conflict unless the workload is still exactly w.
// Otherwise the merge could overwrite another writer's image, or bring back a container that has been renamed.
func (c change) mergeFor(w workload.Workload) workload.Merge {
	var pod workload.Merge
	pod.Metadata.Annotations = c.podAnnotations
	for _, field := range c.images {
		fields := workload.ContainerMerge{Name: field.Name, Image: field.Image, ImagePullPolicy: field.Policy}
		pod.Add(field.Role, fields)
	}
	merge := pod.For(w.Kind)
	merge.Metadata.Annotations = c.annotations
	merge.Metadata.ResourceVersion = w.ResourceVersion
	return merge
}

// disown leaves the fields that devload has changed without a manager.
//
// A server-side apply, as by Helm 4, is refused if it would change a field that another manager has set.
// Anyone may change a field that has no manager. The server offers no way to write and disown in one request.
func disown(ctx context.Context, api *kube.Client, w workload.Workload) error {
	const mostTries = 5
	const removal = `[{"op": "test", "path": "/metadata/managedFields/%[1]d/manager", "value": %[2]q},
		{"op": "test", "path": "/metadata/managedFields/%[1]d/operation", "value": "Update"},
		{"op": "remove", "path": "/metadata/managedFields/%[1]d"}]`
	for try := 1; ; try++ {
		at := slices.IndexFunc(w.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == kube.Manager && entry.Operation == metav1.ManagedFieldsOperationUpdate
		})
		if at < 0 {
			return nil
		}
		body := fmt.Appendf(nil, removal, at, kube.Manager)
		_, err := w.Kind.Resource().Patch(ctx, api, w.Namespace, w.Name, types.JSONPatchType, body)
		if !apierrors.IsInvalid(err) || try == mostTries {
			return err
		}
		// The server sorts the entries by time, so a controller's write has moved devload's entry.
		w, err = workload.Get(ctx, api, w.Kind, w.Namespace, w.Name)
		if err != nil {
			return err
		}
	}
}
