package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
)

// Succession is the replacement of a workload's pods.
type Succession struct {
	Workload workload.Workload
	// Outgoing are the pods that are being deleted, and those that a rollout under way will replace.
	Outgoing []corev1.Pod
	// Successor, if set, is a pod of the current template that runs the build, and has started well so far.
	Successor *corev1.Pod
}

// succession needs the verdict of the step that has just been taken.
func (t *tracked) succession(r *Rollout, found verdict, scene Scene) Succession {
	succession := Succession{Workload: r.Workload}
	isUnderWay := found.state == event.StateStarting && t.wait != nil && t.hold == nil
	for _, pod := range scene.Contents.Pods {
		isDeleted := pod.DeletionTimestamp != nil && r.Workload.Owns(pod)
		if isDeleted || isUnderWay && r.WillReplace(pod) && buildIn(pod, r.uses).isOld() {
			succession.Outgoing = append(succession.Outgoing, pod)
		}
	}
	if !isUnderWay || isUnobserved(r.Workload) {
		return succession
	}
	pods := t.wait.newPods()
	isSuccessor := func(pod corev1.Pod) bool { return buildIn(pod, r.uses) == thisBuild && IsOnFirstRun(pod) }
	if at := slices.IndexFunc(pods, isSuccessor); at >= 0 {
		succession.Successor = &pods[at]
	}
	return succession
}

// IsOnFirstRun reports whether all of a pod's main containers run, and none has restarted.
func IsOnFirstRun(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		status := kube.StatusOf(pod, c.Name)
		return status.State.Running == nil || status.RestartCount > 0
	})
}
