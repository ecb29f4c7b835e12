package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/loaders"
)

// mayStayAsItIs reports whether the workload's pods run the images, or may be about to, with no change to it.
// A change would start them a second time. The answer can turn to false, once a pod has come up on another build.
func (r *Rollout) mayStayAsItIs() bool {
	w := r.Workload
	if slices.ContainsFunc(r.uses, func(u use) bool { return !u.leadsToImage(u.field) }) || r.keepsWrongPods() {
		return false
	}
	// Where a change would be undone or would not reach the pods, a needless change would turn success into failure.
	holdsAPod := slices.ContainsFunc(r.earlier, func(pod corev1.Pod) bool { return holdOn(w, pod) != "" })
	if metav1.GetControllerOf(&w) != nil || holdsAPod {
		return true
	}
	// Where there are no pods, the content reference costs no start.
	hasPods := w.Kind != workload.CronJob && (replicasOf(w) > 0 || w.Kind == workload.DaemonSet && isUnobserved(w))
	return hasPods && r.podsForbidden == nil && !slices.ContainsFunc(r.uses, r.needsAnotherName)
}

// needsAnotherName is true of a use whose name leads to the image, but will not do.
func (r *Rollout) needsAnotherName(u use) bool {
	if parsed(u.field.Image) == u.image.Ref {
		return u.keepsTag
	}
	// A pod's status does not show which build a volume has.
	return !u.hasNameOnEveryNode() || u.field.Role == workload.RoleVolume && !u.isAskedBy(r.Workload.Spec.Template)
}

// keepsWrongPods reports whether a pod runs another build or cannot start, and its controller is not replacing it.
// It is false while that cannot be told yet.
func (r *Rollout) keepsWrongPods() bool {
	var wrong, right []corev1.Pod
	for _, pod := range r.earlier {
		if needsRestart(pod, r.uses) {
			wrong = append(wrong, pod)
		} else if !kube.HasEnded(pod) {
			right = append(right, pod)
		}
	}
	isHeld := func(pod corev1.Pod) bool { return holdOn(r.Workload, pod) != "" }
	switch {
	case slices.ContainsFunc(wrong, isHeld):
		return true
	case len(wrong) == 0 || isUnobserved(r.Workload):
		return false
	}
	// The status says how many pods are of earlier templates, but not which. The newest pod is not one of those.
	return len(wrong) > outgoingCount(r.Workload) || len(right) > 0 && byAge(newestOf(wrong), newestOf(right)) > 0
}

func byAge(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }

func newestOf(pods []corev1.Pod) corev1.Pod { return slices.MaxFunc(pods, byAge) }

// isUnobserved reports whether the workload's status is still about an earlier spec.
func isUnobserved(w workload.Workload) bool {
	return w.Kind != workload.Pod && w.Kind != workload.CronJob && w.Status.ObservedGeneration < w.Generation
}

// outgoingCount is how many of the workload's pods are of an earlier template.
func outgoingCount(w workload.Workload) int {
	if w.Kind == workload.DaemonSet {
		return int(w.Status.CurrentNumberScheduled - w.Status.UpdatedNumberScheduled)
	}
	return int(w.Status.Replicas - w.Status.UpdatedReplicas)
}

// isStuckIn reports whether the container has failed to get its image. The kubelet may not look again for minutes.
func (u use) isStuckIn(pod corev1.Pod) bool {
	return u.field.Role != workload.RoleVolume && lacksImage(kube.StatusOf(pod, u.field.Name))
}

// hasNameOnEveryNode is false if a node has the build only under its content reference.
func (u use) hasNameOnEveryNode() bool {
	return !slices.ContainsFunc(u.image.Nodes, func(n loaders.NodeReport) bool { return n.Status == loaders.Failed })
}
