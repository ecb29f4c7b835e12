package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
)

// deleteStuckPods deletes a StatefulSet's outdated pods that are not ready, since it would wait for them for ever.
func (w *wait) deleteStuckPods(ctx context.Context) {
	for _, pod := range w.pods {
		if w.deleted[pod.Name] || !isStuck(w.current, pod) {
			continue
		}
		w.deleted[pod.Name] = true
		err := w.api.DeletePod(ctx, pod)
		switch {
		case err == nil:
			event.Notef(ctx, "Deleted pod %s/%s, since it is not ready on its old image, "+
				"and its StatefulSet would not replace it", pod.Namespace, pod.Name)
		case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && ctx.Err() == nil:
			event.WarnOncef(ctx, "%s waits for its pod %s, which is not ready on its old image; "+
				"delete it, as devload could not: %s", w.current, pod.Name, err)
		}
	}
}

func isStuck(w workload.Workload, pod corev1.Pod) bool {
	isOutdated := w.Status.UpdateRevision != "" && revisionOf(pod) != w.Status.UpdateRevision
	// A pod below the partition would only come back as it is.
	if w.Kind != workload.StatefulSet || !isOutdated || kube.IsReady(pod) || isBelowPartition(w, pod) {
		return false
	}
	// With OnDelete the user chooses when to stop a pod, so only a pod that could never start is deleted.
	return !replacesOnDelete(w) || slices.ContainsFunc(kube.ContainerStatuses(pod), lacksImage)
}

// lacksImage reports whether a container waits because its node does not have its image.
func lacksImage(status corev1.ContainerStatus) bool {
	reasons := []string{"ErrImageNeverPull", "ErrImagePull", "ImagePullBackOff", "InvalidImageName"}
	return status.State.Waiting != nil && slices.Contains(reasons, status.State.Waiting.Reason)
}
