package forward

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload/podnews"
)

const (
	// probation is how long a container must run after a crash before it comes ahead of an older pod again.
	// Readiness cannot decide: a pod with no probe is ready between its crashes, and one under a debugger never is.
	probation = 10 * time.Second
	// shortStall is how long a new pod may be unable to start before the old pods get the connections back.
	shortStall = 3 * time.Second
	// longStall is the same for a new pod that is not even created. It also ends the wait if there is no old pod.
	longStall = 15 * time.Second
)

// lineup is the pods behind a rule that may still run, the newest first.
type lineup struct {
	wanted   []corev1.Pod
	outgoing []corev1.Pod // A rollout under way will replace them.
	// isDraining is true while a pod is being deleted. Its successor may have to wait for that.
	isDraining bool
}

func newLineup(pods []corev1.Pod, isOutgoing func(corev1.Pod) bool) (l lineup) {
	pods = slices.Clone(pods)
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	for _, pod := range pods {
		isNewest := len(l.wanted)+len(l.outgoing) == 0
		switch {
		case pod.DeletionTimestamp != nil:
			l.isDraining = true
		case kube.HasEnded(pod) && (!isNewest || pod.Status.Phase == corev1.PodSucceeded):
			// An evicted pod may stay in the list for days.
		case isNewest && pod.Status.Phase == corev1.PodPending:
			// It runs no build yet, so a rollout may not know it for its own.
			l.wanted = append(l.wanted, pod)
		case isOutgoing(pod):
			l.outgoing = append(l.outgoing, pod)
		default:
			l.wanted = append(l.wanted, pod)
		}
	}
	return l
}

// lacksNewPod reports whether a controller should have created a new pod by now. A bare pod gets no successor.
func (l lineup) lacksNewPod() bool {
	return len(l.wanted) == 0 && !l.isDraining && len(l.outgoing) > 0 && metav1.GetControllerOf(&l.outgoing[0]) != nil
}

// awaitsStart reports whether the newest pod has yet to start, and has not crashed in an init container.
func (l lineup) awaitsStart() bool {
	return len(l.wanted) > 0 && l.wanted[0].Status.Phase == corev1.PodPending && crashOf(l.wanted[0]) == ""
}

// stall is why the newest pod cannot start, or is not there. The zero value means that nothing is known to be amiss.
type stall struct {
	reason string
	lasted time.Duration
}

// choice says what a connection does next.
type choice struct {
	// pods get the connection in this order, until the port of one answers.
	pods []corev1.Pod
	// trouble is what is wrong with the new pods, if anything, and troubled is the pod that shows it.
	trouble  string
	troubled corev1.Pod
	// isLastTry is true if the connection should fail, and not wait, when none of the pods takes it.
	isLastTry bool
}

// choose needs only a running pod, as kubectl does: a pod that waits for a debugger is never ready.
// It holds back the outgoing pods while the rollout looks good, so that no request after a save gets an old answer.
func (l lineup) choose(stalled stall) (c choice) {
	crashed := slices.IndexFunc(l.wanted, func(pod corev1.Pod) bool { return crashOf(pod) != "" })
	switch {
	case len(l.wanted) == 0:
		if stalled.lasted >= longStall {
			c.trouble = stalled.reason
		}
	case stalled.lasted >= shortStall:
		c.trouble, c.troubled, c.isLastTry = stalled.reason, l.wanted[0], stalled.lasted >= longStall
	case crashed == 0 || crashed > 0 && len(l.outgoing) > 0:
		c.troubled, c.isLastTry = l.wanted[crashed], healthOf(l.wanted[0]) == down
		c.trouble = fmt.Sprintf("pod %s has crashed: %s", c.troubled.Name, crashOf(c.troubled))
	}
	c.pods = slices.Clone(l.wanted)
	if c.trouble != "" {
		c.pods = append(c.pods, l.outgoing...)
	}
	c.pods = slices.DeleteFunc(c.pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	c.pods = ranked(c.pods)
	return c
}

// describe says why a pod that has answered is not the one that the user expects. It is empty if it is.
func (c choice) describe(answering corev1.Pod) string {
	switch {
	case c.trouble != "" && answering.UID != c.troubled.UID:
		return fmt.Sprintf("goes to the older pod %s, since %s", answering.Name, c.trouble)
	case !isSameBuild(answering, c.pods[0]):
		return fmt.Sprintf("goes to the older pod %s, since pod %s does not listen", answering.Name, c.pods[0].Name)
	}
	return ""
}

// ranked puts the healthiest pods first, among those the newest build, and within a build the ready pods.
func ranked(pods []corev1.Pod) []corev1.Pod {
	if len(pods) == 0 {
		return nil
	}
	byHealth := func(a, b corev1.Pod) int { return cmp.Compare(healthOf(a), healthOf(b)) }
	lead := slices.MinFunc(pods, byHealth)
	isOfAnotherBuild := func(pod corev1.Pod) bool { return !isSameBuild(pod, lead) }
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(byHealth(a, b),
			falseFirst(isOfAnotherBuild(a), isOfAnotherBuild(b)), falseFirst(!kube.IsReady(a), !kube.IsReady(b)))
	})
	// A pod with no probe is ready before it listens. Its rollout has succeeded, so no older build should answer.
	if kube.IsReady(pods[0]) && crashOf(pods[0]) == "" {
		return slices.DeleteFunc(pods, isOfAnotherBuild)
	}
	return pods
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// isSameBuild compares the images' IDs, since with a kept tag all builds have the same name.
func isSameBuild(a, b corev1.Pod) bool {
	return slices.EqualFunc(a.Status.ContainerStatuses, b.Status.ContainerStatuses,
		func(a, b corev1.ContainerStatus) bool { return a.ImageID == b.ImageID })
}

// health is that of a pod's worst container. A later value is worse.
type health int

const (
	steady      health = iota
	onProbation        // It has crashed, and has been running again for a short time only.
	down               // It has crashed, and does not run.
)

func healthOf(pod corev1.Pod) (worst health) {
	if pod.Status.Phase == corev1.PodFailed {
		return down
	}
	for _, status := range crashedContainers(pod) {
		switch running := status.State.Running; {
		case running == nil:
			return down
		case time.Since(running.StartedAt.Time) < probation:
			worst = onProbation
		}
	}
	return worst
}

// crashOf describes a pod's last crash. It is empty if there has been none.
func crashOf(pod corev1.Pod) string {
	if crashed := crashedContainers(pod); len(crashed) > 0 {
		return "container " + crashed[0].Name + " " + podnews.DescribeExit(kube.LastExit(crashed[0]))
	}
	if pod.Status.Phase == corev1.PodFailed {
		return cmp.Or(pod.Status.Message, pod.Status.Reason, "it has failed")
	}
	return ""
}

// crashedContainers lists those that have ended though they should not, whether or not they run again.
func crashedContainers(pod corev1.Pod) (crashed []corev1.ContainerStatus) {
	for i, status := range kube.ContainerStatuses(pod) {
		mayEnd := i < len(pod.Status.InitContainerStatuses) || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
		if exit := kube.LastExit(status); exit != nil && (exit.ExitCode != 0 || !mayEnd) {
			crashed = append(crashed, status)
		}
	}
	return crashed
}
