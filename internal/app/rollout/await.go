package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/image"
)

const (
	// defaultTimeout applies where the caller sets no deadline.
	defaultTimeout = 3 * time.Minute
	logLines       = 20
)

// await returns the workload's new pods once it is ready, or as soon as one of them cannot become so.
func await(ctx context.Context, api *kube.Client, w kube.Workload) (fresh []corev1.Pod, err error) {
	switch {
	case w.Spec.Paused:
		return nil, errors.New("it is paused; run `kubectl rollout resume`")
	case w.Spec.UpdateStrategy.Type == "OnDelete":
		return nil, errors.New("its update strategy is OnDelete; delete its pods to get the new image")
	}
	deadline, bounded := ctx.Deadline()
	deadline = deadline.Add(-time.Second) // This leaves time to find out why the workload is not ready.
	if !bounded {
		deadline = time.Now().Add(defaultTimeout)
	}
	err = api.Until(ctx, kube.Wait{On: w.Subjects(), Alarm: deadline}, func() (bool, error) {
		current, err := api.Refresh(ctx, w)
		if err != nil {
			return false, err
		}
		pods, err := api.PodsOf(ctx, current)
		if err != nil {
			return false, err
		}
		fresh = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !isOf(current, pod) })
		if isReady(current) {
			return true, nil
		}
		late := !time.Now().Before(deadline)
		if err := reasonToGiveUp(ctx, api, current, fresh, late); err != nil {
			return false, err
		}
		deleteStuckPods(ctx, api, current, pods)
		return false, nil
	})
	return fresh, err
}

// reasonToGiveUp says why a workload that is not ready is not worth waiting for, or returns nil.
func reasonToGiveUp(ctx context.Context, api *kube.Client, w kube.Workload, fresh []corev1.Pod, late bool) error {
	for _, pod := range fresh {
		reason := trouble(ctx, api, pod, late)
		if reason != "" {
			return fmt.Errorf("pod %s %s", pod.Name, reason)
		}
	}
	reason := refusal(w)
	if reason != "" || late {
		advice := "see `kubectl describe`, or extend the context's deadline"
		return fmt.Errorf("it is not ready: %s", cmp.Or(reason, advice))
	}
	return nil
}

// isOf tells a pod of the current template from an older one.
func isOf(w kube.Workload, pod corev1.Pod) bool {
	for _, wanted := range kube.Containers(w.Spec.Template.Spec) {
		name, _ := image.ParseName(wanted.Image)
		same := func(c corev1.Container) bool {
			return c.Name == wanted.Name && c.Image == wanted.Image && c.ImagePullPolicy == wanted.ImagePullPolicy
		}
		// A webhook may rewrite other images, so only content references are compared.
		if name.IsRef() && !slices.ContainsFunc(kube.Containers(pod.Spec), same) {
			return false
		}
	}
	return pod.Annotations[restartedAt] == w.Spec.Template.Annotations[restartedAt]
}

func isReady(w kube.Workload) bool {
	status := w.Status
	if status.ObservedGeneration < w.Generation {
		return false
	}
	if w.Spec.Replicas == nil {
		desired := status.DesiredNumberScheduled
		return status.UpdatedNumberScheduled == desired && status.NumberAvailable == desired
	}
	wanted := *w.Spec.Replicas
	isUpdated := status.UpdatedReplicas >= wanted-w.Spec.UpdateStrategy.RollingUpdate.Partition
	return isUpdated && status.Replicas == wanted && status.AvailableReplicas == wanted
}

func refusal(w kube.Workload) string {
	for _, condition := range w.Status.Conditions {
		isRefusal := condition.Type == "ReplicaFailure" && condition.Status == "True"
		if isRefusal && w.Status.ObservedGeneration >= w.Generation {
			return condition.Message
		}
	}
	return ""
}

// deleteStuckPods deletes a StatefulSet's pod that an earlier rollout broke, which it would wait on for ever.
func deleteStuckPods(ctx context.Context, api *kube.Client, w kube.Workload, pods []corev1.Pod) {
	for _, pod := range pods {
		ours := slices.ContainsFunc(kube.Containers(pod.Spec), func(c corev1.Container) bool {
			return image.Name(c.Image).IsRef()
		})
		isStuck := ours && !isOf(w, pod) && !kube.IsReady(pod)
		if w.Kind == "statefulset" && w.Status.ObservedGeneration >= w.Generation && isStuck {
			_ = kube.Pods.Delete(ctx, api, pod.Namespace, pod.Name) // The wait goes on either way.
		}
	}
}

// trouble says why a pod will not become ready, or once it is late, why it is not.
func trouble(ctx context.Context, api *kube.Client, pod corev1.Pod, late bool) string {
	for _, status := range kube.ContainerStatuses(pod) {
		waiting, last := status.State.Waiting, cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		switch {
		case status.Ready:
		case last != nil && (status.RestartCount > 0 || waiting != nil):
			return fmt.Sprintf("keeps crashing: container %s ended with %s, status %d %s%s",
				status.Name, last.Reason, last.ExitCode, strings.TrimSpace("(CrashLoopBackOff) "+last.Message),
				quoteLog(ctx, api, pod, status.Name))
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return fmt.Sprintf("cannot start container %s: %s: %s; see `devload doctor`",
				status.Name, waiting.Reason, waiting.Message)
		case late && status.State.Running != nil:
			return fmt.Sprintf("runs, but container %s is not ready%s",
				status.Name, quoteLog(ctx, api, pod, status.Name))
		}
	}
	for _, condition := range pod.Status.Conditions {
		if late && condition.Status == corev1.ConditionFalse && condition.Message != "" {
			return fmt.Sprintf("is %s: %s", pod.Status.Phase, condition.Message)
		}
	}
	return ""
}

// quoteLog is the end of a container's output, to follow a message.
func quoteLog(ctx context.Context, api *kube.Client, pod corev1.Pod, container string) string {
	text := api.LastLines(ctx, pod, container, logLines)
	if text == "" {
		return ""
	}
	return strings.ReplaceAll("\n"+text, "\n", "\n| ")
}
