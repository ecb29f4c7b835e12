package rollout

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
)

// count fills in the result, and reports whether every pod that may be replaced runs the images.
func (w *wait) count() (isDone bool, _ error) {
	var running, waiting int
	var held []corev1.Pod
	for _, pod := range w.pods {
		state := buildIn(pod, w.wanted)
		isUp := kube.IsReady(pod) || pod.Status.Phase == corev1.PodSucceeded
		switch {
		case state == thisBuild && isUp && !w.awaitsRestart(pod):
			running++
		case state.isOld() && holdOn(w.current, pod) != "" && !w.deleted[pod.Name]:
			held = append(held, pod)
		default:
			waiting++
		}
	}
	replicas := replicasOf(w.current)
	w.result.Running, w.result.Replicas, w.result.Note = running, replicas, ""
	updatable := replicas - int(w.current.Spec.UpdateStrategy.RollingUpdate.Partition)
	if len(held) > 0 && (holdsAll(w.current) || updatable <= 0) {
		return false, fmt.Errorf("%d of its %s run the new image: %s",
			running, countPods(replicas), holdOn(w.current, held[0]))
	}
	switch {
	case len(held) > 0:
		w.result.Note = fmt.Sprintf("its partition keeps %s on an older one", countPods(len(held)))
	case replicas == 0 && w.current.Kind == workload.DaemonSet:
		w.result.Note = "has no pods, since no node suits it; they will start from this image"
	case replicas == 0:
		w.result.Note = "has 0 replicas; they will start from this image when it is scaled up"
	}
	return waiting == 0 && running+len(held) >= replicas && w.controllerAgrees(updatable, len(held)), nil
}

// controllerAgrees covers what the pods do not show: minReadySeconds, and a replacement that is still to come.
func (w *wait) controllerAgrees(updatable, held int) bool {
	status := w.current.Status
	updated, available := status.UpdatedReplicas, status.AvailableReplicas
	if w.current.Kind == workload.DaemonSet {
		updated, available = status.UpdatedNumberScheduled, status.NumberAvailable
	}
	if w.current.Kind == workload.Pod || holdsAll(w.current) {
		return true
	}
	hasNoSurplus := w.current.Kind == workload.DaemonSet || int(status.Replicas) == w.result.Replicas
	return int(updated) >= updatable && int(available) >= w.result.Replicas-held && hasNoSurplus
}

func replicasOf(w workload.Workload) int {
	switch {
	case w.Kind == workload.DaemonSet:
		return int(w.Status.DesiredNumberScheduled)
	case w.Spec.Replicas != nil:
		return int(*w.Spec.Replicas)
	}
	return 1
}

func replacesOnDelete(w workload.Workload) bool { return w.Spec.UpdateStrategy.Type == "OnDelete" }

// holdsAll reports whether the workload's controller replaces no pod at all.
func holdsAll(w workload.Workload) bool { return w.Spec.Paused || replacesOnDelete(w) }

// holdOn says why the controller will not replace a pod, and what to do. It is empty if the controller will.
func holdOn(w workload.Workload, pod corev1.Pod) string {
	switch {
	case w.Spec.Paused:
		return fmt.Sprintf("it is paused; run `kubectl -n %s rollout resume %s/%s`", w.Namespace, w.Kind, w.Name)
	case replacesOnDelete(w):
		return "its update strategy is OnDelete; delete its pods to get the new image"
	case isBelowPartition(w, pod):
		return fmt.Sprintf("its partition of %d holds them back; lower spec.updateStrategy.rollingUpdate.partition",
			w.Spec.UpdateStrategy.RollingUpdate.Partition)
	}
	return ""
}

func isBelowPartition(w workload.Workload, pod corev1.Pod) bool {
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, w.Name+"-"))
	limit := w.Spec.Ordinals.Start + w.Spec.UpdateStrategy.RollingUpdate.Partition
	return w.Kind == workload.StatefulSet && err == nil && ordinal < int(limit)
}

func countPods(count int) string {
	if count == 1 {
		return "1 pod"
	}
	return fmt.Sprintf("%d pods", count)
}
