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
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/podnews"
	"github.com/devload/devload/pkg/event"
)

const waitsForPod = "waits for a new pod"

// health is what a Tracker remembers of a workload's pods.
type health struct {
	isSettled bool      // The rollout has reached its end once.
	since     time.Time // It is when the workload stopped being ready, or zero while it is.
	late      error     // It is kept until the workload is ready, since it costs requests.
	// restarts has each container's count when it was last ready, or first seen. The key is POD-UID/CONTAINER.
	restarts map[string]int32
}

// judge says where the workload stands. Unlike a command's wait, it calls every fault a failure at once,
// since its verdict changes again if the fault mends.
func (t *tracked) judge(ctx context.Context, r *Rollout, scene Scene) verdict {
	w, h := t.wait, &t.health
	w.see(r)
	if r.Workload.Kind != workload.Pod {
		w.wanted = r.uses
	}
	if h.since.IsZero() {
		h.since = time.Now()
	}
	found := t.judgePods(ctx, scene)
	if found.state == event.StateReady {
		if !h.isSettled {
			t.result.Took = time.Since(w.began)
		}
		h.isSettled, h.since, h.late = true, time.Time{}, nil
		if w.leftOld != nil {
			return failed(w.current, "a part of its pod keeps an older build", w.leftOld)
		}
	}
	if found.state != event.StateStarting {
		return found
	}
	found.again = h.since.Add(defaultTimeout)
	if time.Now().Before(found.again) {
		return found
	}
	if h.late == nil {
		h.late = errUnobserved
		if !isUnobserved(w.current) {
			w.began = h.since
			h.late = w.whyLate(ctx)
		}
	}
	return failed(w.current, fmt.Sprintf("not ready after %.0f minutes", defaultTimeout.Minutes()), h.late)
}

func (t *tracked) judgePods(ctx context.Context, scene Scene) verdict {
	w := t.wait
	switch {
	case w.current.Kind == workload.CronJob:
		w.result.Note = cronJobNote
		return verdict{state: event.StateReady}
	case w.latest.podsForbidden != nil:
		return failed(w.current, "may not list the pods", w.latest.podsForbidden)
	case isUnobserved(w.current) && !t.health.isSettled:
		return starting(waitsForPod)
	}
	isDone, err := w.count()
	if err != nil {
		return failed(w.current, "its controller holds the old pods", err)
	}
	if !isUnobserved(w.current) {
		w.deleteStuckPods(ctx)
	}
	others := w.usesOfOtherImages(scene)
	// Once the rollout has ended, the pods alone count, since the controller's status lags behind them.
	hasEnough := t.health.isSettled && w.result.Running >= w.result.Replicas
	isOthersTurn := hasEnough && w.isRollingOut(others)
	fault, isFaulty := t.findFault(scene, others, isOthersTurn)
	switch {
	case isDone, hasEnough && w.result.Running == len(w.pods):
		return verdict{state: event.StateReady}
	case isFaulty:
		return fault
	case isOthersTurn:
		return verdict{state: event.StateReady}
	}
	return starting(w.whatIsAwaited())
}

// usesOfOtherImages returns the workload's uses of the loop's other images, which have Trackers of their own.
func (w *wait) usesOfOtherImages(scene Scene) []use {
	options := w.options
	options.only = ""
	return slices.DeleteFunc(options.usesOf(w.current, scene.Builds), func(u use) bool {
		return w.options.includes(u.image)
	})
}

// isRollingOut reports whether pods are being replaced only for the sake of those other uses.
func (w *wait) isRollingOut(others []use) bool {
	hasOld := func(uses []use) bool {
		return slices.ContainsFunc(w.pods, func(pod corev1.Pod) bool { return buildIn(pod, uses).isOld() })
	}
	return hasOld(others) && !hasOld(w.wanted)
}

// findFault looks for a new pod that crashes, cannot pull, or cannot be created.
// During another image's rollout, only the containers of this image count.
func (t *tracked) findFault(scene Scene, others []use, isOthersTurn bool) (_ verdict, found bool) {
	w := t.wait
	hasRestarted := t.health.countRestarts(w.pods)
	// A chart's pods are refused for a moment if its ServiceAccount, or a new namespace's, has yet to be made.
	refusal := w.refusal()
	if refusal != "" && !strings.Contains(refusal, "service account") && !isOthersTurn {
		return failed(w.current, "cannot create a pod", errors.New("it cannot create a pod: "+refusal)), true
	}
	if len(w.pods) <= outgoingCount(w.current) && !holdsAll(w.current) {
		return verdict{}, false // No pod of the current template is in sight yet.
	}
	for _, pod := range w.newPods() {
		for _, status := range kube.ContainerStatuses(pod) {
			isOwn := slices.ContainsFunc(w.wanted, func(u use) bool { return u.field.Name == status.Name })
			if !isOwn && (isOthersTurn || awaitsOtherImage(pod, status, others, scene)) {
				continue
			}
			if reason, detail := w.faultOf(pod, status, hasRestarted(pod, status)); reason != "" {
				err := podnews.InContainer(fmt.Errorf("pod %s %s", pod.Name, detail), pod, status.Name)
				return failed(w.current, reason, err), true
			}
		}
		if detail := w.otherBuildIn(pod); detail != "" {
			return failed(w.current, "its node has another build", fmt.Errorf("pod %s %s", pod.Name, detail)), true
		}
	}
	return verdict{}, false
}

// countRestarts returns a function that reports whether a container has restarted, and has not been ready since.
func (h *health) countRestarts(pods []corev1.Pod) func(corev1.Pod, corev1.ContainerStatus) bool {
	keyOf := func(pod corev1.Pod, status corev1.ContainerStatus) string { return string(pod.UID) + "/" + status.Name }
	restarts := map[string]int32{}
	for _, pod := range pods {
		for _, status := range kube.ContainerStatuses(pod) {
			count, isKnown := h.restarts[keyOf(pod, status)]
			if !isKnown || status.Ready {
				count = status.RestartCount
			}
			restarts[keyOf(pod, status)] = count
		}
	}
	h.restarts = restarts
	return func(pod corev1.Pod, status corev1.ContainerStatus) bool {
		return status.RestartCount > restarts[keyOf(pod, status)]
	}
}

// awaitsOtherImage is true of a container whose image the loop has yet to load, or to roll out to this pod.
func awaitsOtherImage(pod corev1.Pod, status corev1.ContainerStatus, others []use, scene Scene) bool {
	for _, u := range others {
		if u.field.Name == status.Name {
			return needsRestart(pod, []use{u})
		}
	}
	for _, field := range workload.ImageFields(pod.Spec) {
		for _, name := range scene.Expected {
			if field.Name == status.Name && parsed(field.Image).Repository() == name.Repository() {
				return true
			}
		}
	}
	return false
}

// faultOf returns a short reason, which stays the same while the kubelet tries again, and the rest of a sentence
// about the pod. Both are empty for a container that is well, or only starting.
func (w *wait) faultOf(pod corev1.Pod, status corev1.ContainerStatus, hasRestarted bool) (reason, detail string) {
	exit, waiting := kube.LastExit(status), status.State.Waiting
	isDown := status.State.Running == nil || hasRestarted
	switch {
	case lacksImage(status) && !w.mayFindImage(pod, status):
		reason = "container " + status.Name + " cannot get its image"
	case waiting != nil && strings.HasPrefix(waiting.Reason, "CreateContainer"):
		reason = "container " + status.Name + " cannot be created"
	case isDown && w.hasExited(pod, status) && !podnews.WasMeantToEnd(pod, status.Name, exit):
		reason = fmt.Sprintf("container %s exited with status %d", status.Name, exit.ExitCode)
		detail = fmt.Sprintf("has crashed: container %s %s", status.Name, podnews.DescribeExit(exit))
		if cannotRun(exit) {
			detail = describeCannotRun(status.Name, exit)
		}
		return reason, detail
	default:
		return "", ""
	}
	return reason, describeCannotStart(status)
}

// whatIsAwaited describes a start that has shown no fault. It sends no request.
func (w *wait) whatIsAwaited() string {
	pods := slices.DeleteFunc(w.newPods(), kube.IsReady)
	switch {
	case len(pods) == 0 && w.result.Running >= w.result.Replicas:
		return "waits for the rollout to end"
	case len(pods) == 0:
		return waitsForPod
	}
	for _, status := range kube.ContainerStatuses(pods[0]) {
		isInit := slices.ContainsFunc(pods[0].Spec.InitContainers, func(c corev1.Container) bool {
			return c.Name == status.Name && c.RestartPolicy == nil
		})
		switch {
		case status.Ready || status.State.Running == nil:
		case isInit:
			return "waits for init container " + status.Name
		default:
			return "waits for container " + status.Name + " to pass its probe"
		}
	}
	return cmp.Or(podnews.WhyByStatus(pods[0]), "waits for its pod to start")
}
