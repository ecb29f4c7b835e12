package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/podnews"
	"github.com/devload/devload/pkg/loaders"
)

// errReverted marks a rollout whose change someone else has undone.
var errReverted = errors.New("the change was undone")

// checkNotReverted returns an error if the workload no longer has what the rollout wants.
func (w *wait) checkNotReverted() error {
	template := w.current.Spec.Template
	for _, u := range w.wanted {
		now := u.field.In(template.Spec)
		id, wasSet := w.change.podAnnotations[idKey(u.field)]
		lostRestart := wasSet && w.current.Kind != workload.Pod && template.Annotations[idKey(u.field)] != id
		if now == u.field && (!lostRestart || !u.keepsTag) {
			continue
		}
		what := fmt.Sprintf("its %s names %s", u.field, cmp.Or(parsed(now.Image).Short(), "no image"))
		if now.Image == u.field.Image {
			what = "its pods' template is as before"
		}
		if rival, isRival := u.rivalIn(w.current, w.Workload, w.options.Author); isRival {
			return fmt.Errorf("%w: %s has rolled out another build of %s; %s",
				errReverted, rival.By, u.image.OwnName().Short(), rival.advice())
		}
		return u.revertedIn(w.current, what)
	}
	return nil
}

// revertedIn explains a change that a program has undone. what says what the workload has now.
func (u use) revertedIn(current workload.Workload, what string) error {
	if owner := metav1.GetControllerOf(&current); owner != nil {
		return fmt.Errorf("%w, and %s: it belongs to %s/%s, so give that the image %s", errReverted, what,
			strings.ToLower(owner.Kind), owner.Name, u.image.Ref.Short())
	}
	return fmt.Errorf("%w%s, and %s; if an operator or a GitOps tool manages it, give that the image %s",
		errReverted, byLastWriter(current), what, u.image.Ref.Short())
}

// byLastWriter continues a sentence with the lastWriter, if there is one.
func byLastWriter(w workload.Workload) string {
	if name := lastWriter(w); name != "" {
		return " by " + name
	}
	return ""
}

// lastWriter is the program that last wrote the workload's spec, if the server recorded it.
func lastWriter(w workload.Workload) string {
	var name string
	var latest time.Time
	for _, entry := range w.ManagedFields {
		isAnotherWriter := entry.Manager != kube.Manager && entry.Subresource == "" && entry.Time != nil
		if isAnotherWriter && !entry.Time.Time.Before(latest) {
			name, latest = entry.Manager, entry.Time.Time
		}
	}
	return name
}

// lastingRefusal matches the reasons for which the API server will refuse a pod again. A quota may come free.
var lastingRefusal = regexp.MustCompile(`violates PodSecurity|denied (the )?request|is invalid`)

// deadEnd returns why the workload cannot become ready unless someone changes something, or nil.
func (w *wait) deadEnd(ctx context.Context) error {
	if refusal := w.refusal(); lastingRefusal.MatchString(refusal) {
		return fmt.Errorf("it cannot create a pod: %s", refusal)
	}
	for _, pod := range w.newPods() {
		if reason := w.deadEndOf(ctx, pod); reason != "" {
			return fmt.Errorf("pod %s %s", pod.Name, reason)
		}
	}
	return nil
}

func (w *wait) deadEndOf(ctx context.Context, pod corev1.Pod) string {
	if reason := w.otherBuildIn(pod); reason != "" {
		return reason
	}
	for _, status := range kube.ContainerStatuses(pod) {
		exit := kube.LastExit(status)
		switch {
		case w.isNewExit(pod, status) && (cannotRun(exit) || pod.Status.Phase == corev1.PodFailed):
			return describeCannotRun(status.Name, exit) + w.watcher.quoteLog(ctx, pod, status.Name)
		case status.State.Waiting != nil && w.waitsForGood(pod, status):
			return describeCannotStart(status)
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return "has failed: " + cmp.Or(pod.Status.Message, pod.Status.Reason)
	}
	return ""
}

// otherBuildIn continues a sentence about a new pod that has come up on another build. It is empty for other pods.
func (w *wait) otherBuildIn(pod corev1.Pod) string {
	for _, u := range w.wanted {
		status := kube.StatusOf(pod, u.field.Name)
		if u.field.Role != workload.RoleVolume && status.State.Running != nil && u.buildIn(pod) == otherBuild {
			return fmt.Sprintf("runs image %.19s on node %s, and not this build; "+
				"load the image on that node, with no other load of its name at the same time",
				kube.ImageDigest(status), pod.Spec.NodeName)
		}
	}
	return ""
}

func describeCannotRun(container string, exit *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("cannot run container %s, which %s; see `devload doctor`", container, podnews.DescribeExit(exit))
}

func describeCannotStart(status corev1.ContainerStatus) string {
	return fmt.Sprintf("cannot start container %s: %s: %s; see `devload doctor`",
		status.Name, status.State.Waiting.Reason, status.State.Waiting.Message)
}

// isNewExit reports whether a container is down. An exit of a bare pod's previous image does not count.
func (w *wait) isNewExit(pod corev1.Pod, status corev1.ContainerStatus) bool {
	return status.State.Running == nil && w.hasExited(pod, status)
}

// hasExited is like isNewExit, but is also true of a container that runs again.
func (w *wait) hasExited(pod corev1.Pod, status corev1.ContainerStatus) bool {
	exit := kube.LastExit(status)
	if exit == nil {
		return false
	}
	earlier, existed := w.before(pod)
	return !existed || !w.result.Changed || exit.ContainerID != kube.StatusOf(earlier, status.Name).ContainerID
}

// cannotRun reports whether the runtime or a shell says that the program is missing or may not be executed.
func cannotRun(exit *corev1.ContainerStateTerminated) bool {
	const notExecutable, notFound = 126, 127
	neverStarted := exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun"
	isRefused := neverStarted && noProgram.MatchString(exit.Message)
	return isRefused || exit.ExitCode == notExecutable || exit.ExitCode == notFound
}

var noProgram = regexp.MustCompile(`(?i)exec|no such file|permission denied|not a directory`)

// faultOfImage matches the kubelet's refusals that only another image or template can mend.
var faultOfImage = regexp.MustCompile(`runAsNonRoot|no command specified|no users found|no groups found`)

func (w *wait) waitsForGood(pod corev1.Pod, status corev1.ContainerStatus) bool {
	waiting := status.State.Waiting
	if !lacksImage(status) {
		return faultOfImage.MatchString(waiting.Message)
	}
	at := slices.IndexFunc(w.wanted, func(u use) bool { return u.field.Name == status.Name })
	if at < 0 || w.wanted[at].image.Source != "" {
		return waiting.Reason == "ErrImageNeverPull" || waiting.Reason == "InvalidImageName" // A pull is tried again.
	}
	return !w.mayFindImage(pod, status)
}

// mayFindImage is true of a pod from before the load, which shows its old reason until the kubelet looks again.
func (w *wait) mayFindImage(pod corev1.Pod, status corev1.ContainerStatus) bool {
	at := slices.IndexFunc(w.wanted, func(u use) bool { return u.field.Name == status.Name })
	_, existed := w.before(pod)
	return at >= 0 && existed && slices.ContainsFunc(w.wanted[at].image.Nodes, func(node loaders.NodeReport) bool {
		return node.Name == pod.Spec.NodeName && node.RefUsable
	})
}

// whyLate names the first pod that is not ready. That may be an old pod, for which the new pods wait.
func (w *wait) whyLate(ctx context.Context) error {
	state := fmt.Sprintf("%d of its %s run the new image after %s",
		w.result.Running, countPods(w.result.Replicas), time.Since(w.began).Round(time.Second))
	for _, pod := range slices.Concat(w.newPods(), w.pods) {
		if reason := w.whyUnready(ctx, pod); reason != "" {
			return fmt.Errorf("%s: pod %s %s", state, pod.Name, reason)
		}
	}
	return fmt.Errorf("%s: %s", state,
		cmp.Or(w.refusal(), "see `kubectl describe`, or raise --timeout"))
}

func (w *wait) whyUnready(ctx context.Context, pod corev1.Pod) string {
	if kube.IsReady(pod) {
		return ""
	}
	var log string
	for _, status := range kube.ContainerStatuses(pod) {
		exit := kube.LastExit(status)
		switch {
		case status.Ready:
		case exit != nil && status.State.Running == nil:
			return fmt.Sprintf("keeps crashing: container %s %s (CrashLoopBackOff)%s",
				status.Name, podnews.DescribeExit(exit), w.watcher.quoteLog(ctx, pod, status.Name))
		case status.State.Running != nil && log == "":
			log = w.watcher.quoteLog(ctx, pod, status.Name)
		}
	}
	if why := podnews.Why(ctx, w.api, pod); why != "" {
		return "is not ready: " + why + log
	}
	return "is not ready" + log
}
