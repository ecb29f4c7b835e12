package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
)

const (
	// defaultTimeout applies where the caller sets no deadline.
	defaultTimeout = 3 * time.Minute
	// A tenth of the time until a deadline, within these bounds, is kept back to find out why the workload is not
	// ready. That takes several requests, which are slow on a busy machine.
	leastTimeToExplain, mostTimeToExplain = time.Second, 5 * time.Second
	// timeToRevert is how long after a change an operator may take to undo it.
	timeToRevert = 3 * time.Second
	// timeToCrash is how long a container that has no readiness probe must stay up. Such a container counts as ready
	// from its start, and the kubelet looks for exits only once a second.
	timeToCrash = 1500 * time.Millisecond
)

const cronJobNote = "runs this image from its next Job on"

var (
	// errNeedsChange ends the wait for a workload that was left as it was, once a pod has come up on another build.
	errNeedsChange = errors.New("the workload needs a change after all")
	errUnobserved  = errors.New("its controller has not seen the change; check kube-controller-manager")
)

// wait is the second half of a rollout, in which the cluster replaces the pods.
type wait struct {
	intent
	began   time.Time
	result  *event.Workload
	watcher podWatcher

	deadline time.Time
	latest   *Rollout // It is the rollout as of the latest check.
	// current and pods are from the latest check. Pods that have ended are left out, except for a bare pod.
	current    workload.Workload
	pods       []corev1.Pod
	hasWaited  bool
	deleted    map[string]bool // The key is a pod's name, since a StatefulSet's pod comes back under it.
	wasRefused bool            // The API server refused the controller's last try to create a pod.
}

func newWait(decided intent, began time.Time, result *event.Workload) *wait {
	return &wait{
		intent: decided, began: began, result: result, watcher: decided.newPodWatcher(), deleted: map[string]bool{},
	}
}

// deadlineOf is when a wait that begins now gives up.
func deadlineOf(ctx context.Context) time.Time {
	if deadline, isBounded := ctx.Deadline(); isBounded {
		return deadline.Add(-min(max(time.Until(deadline)/10, leastTimeToExplain), mostTimeToExplain))
	}
	return time.Now().Add(defaultTimeout)
}

// run returns nil once the pods run the images, and have done so for long enough to be trusted.
func (w *wait) run(ctx context.Context) error {
	w.deadline = deadlineOf(ctx)
	changes := kube.Wait{On: w.Workload.Subjects(), Alarm: w.deadline}
	check := func() (bool, error) { return w.check(ctx) }
	for {
		if err := w.api.Until(ctx, changes, check); err != nil {
			return err
		}
		w.result.Took = time.Since(w.began)
		left := min(w.probation(), time.Until(w.deadline))
		if left <= 0 {
			return nil
		}
		restarts := w.restarts()
		if err := sleep.For(ctx, left); err != nil {
			return err
		}
		isDone, err := check()
		if isDone && err == nil && w.restarts() == restarts {
			return nil
		}
	}
}

// probation is how much longer the pods must stay ready before the rollout counts as done.
func (w *wait) probation() time.Duration {
	var left time.Duration
	if w.result.Changed && metav1.GetControllerOf(&w.current) != nil {
		left = timeToRevert - time.Since(w.began)
	}
	spec := w.current.Spec.Template.Spec
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil
	})
	isUnprobed := slices.ContainsFunc(slices.Concat(spec.Containers, sidecars), func(c corev1.Container) bool {
		return c.ReadinessProbe == nil && c.StartupProbe == nil
	})
	mayBeYoung := w.result.Changed || w.hasWaited || w.restarts() > 0 || slices.ContainsFunc(w.pods, hasJustStarted)
	if isUnprobed && mayBeYoung && len(w.pods) > 0 {
		left = max(left, timeToCrash)
	}
	return left
}

func hasJustStarted(pod corev1.Pod) bool {
	return slices.ContainsFunc(kube.ContainerStatuses(pod), HasJustStarted)
}

// HasJustStarted reports whether a running container may be so young that its status cannot show an exit yet.
func HasJustStarted(status corev1.ContainerStatus) bool {
	const young = 3 * time.Second // The time in a status is rounded down to a second, and is from the node's clock.
	return status.State.Running != nil && time.Since(status.State.Running.StartedAt.Time) < young
}

func (w *wait) restarts() (count int32) {
	for _, pod := range w.pods {
		for _, status := range kube.ContainerStatuses(pod) {
			count += status.RestartCount
		}
	}
	return count
}

func (w *wait) check(ctx context.Context) (isDone bool, _ error) {
	if err := w.read(ctx); err != nil {
		return false, err
	}
	if err := w.checkNotReverted(); err != nil {
		return false, err
	}
	if !w.result.Changed && w.latest.needsChange() {
		return false, errNeedsChange
	}
	w.latest.warnOfRivals(ctx)
	if w.current.Kind == workload.CronJob {
		w.result.Note = cronJobNote
		return true, nil
	}
	isLate := !time.Now().Before(w.deadline)
	if isUnobserved(w.current) {
		if isLate {
			return false, errUnobserved
		}
		return false, nil
	}
	w.reportNews(ctx)
	w.deleteStuckPods(ctx)
	isDone, err := w.count()
	if isDone || err != nil {
		return isDone, err
	}
	w.hasWaited = true
	if err := w.deadEnd(ctx); err != nil {
		return false, err
	}
	if isLate {
		return false, w.whyLate(ctx)
	}
	return false, nil
}

func (w *wait) read(ctx context.Context) error {
	current, pods, err := w.readWorkload(ctx)
	if err != nil {
		return err
	}
	w.see(w.asOf(current, pods))
	return nil
}

// see makes the wait judge a later state of the workload.
func (w *wait) see(latest *Rollout) {
	w.latest, w.current, w.pods = latest, latest.Workload, latest.earlier
	if w.current.Kind != workload.Pod {
		// An evicted pod stays until it is collected.
		w.pods = slices.DeleteFunc(slices.Clone(w.pods), kube.HasEnded)
	}
}

func (w *wait) reportNews(ctx context.Context) {
	refusal := w.refusal()
	if refusal != "" && !w.wasRefused {
		event.Notef(ctx, "%s cannot create a pod yet: %s", w.current, refusal)
	}
	w.wasRefused = refusal != ""
	for _, pod := range w.newPods() {
		w.watcher.report(ctx, pod)
	}
}

// refusal says why the API server has refused the controller's last try to create a pod, if it has.
func (w *wait) refusal() string {
	for _, condition := range w.current.Status.Conditions {
		if condition.Type == "ReplicaFailure" && condition.Status == "True" {
			return condition.Message
		}
	}
	return ""
}

// before returns the pod as it was when the rollout began, if it existed then.
func (w *wait) before(pod corev1.Pod) (earlier corev1.Pod, existed bool) {
	at := slices.IndexFunc(w.earlier, func(each corev1.Pod) bool { return each.UID == pod.UID })
	if at < 0 {
		return corev1.Pod{}, false
	}
	return w.earlier[at], true
}

// newPods returns the pods of the current template. Only their failures count against the rollout.
func (w *wait) newPods() []corev1.Pod {
	template := w.current.Spec.Template
	pods := slices.DeleteFunc(slices.Clone(w.pods), func(pod corev1.Pod) bool {
		differs := func(key string) bool { return pod.Annotations[key] != template.Annotations[key] }
		isOld := func(u use) bool { return differs(idKey(u.field)) }
		_, existed := w.before(pod)
		isReplaced := existed && w.result.Changed && w.current.Kind != workload.Pod
		isOutgoing := !w.result.Changed && w.current.Kind != workload.Pod && outgoingCount(w.current) > 0 &&
			needsRestart(pod, w.wanted)
		return isReplaced || isOutgoing || differs(restartKey(w.current)) ||
			slices.ContainsFunc(w.wanted, isOld) || w.awaitsRestart(pod)
	})
	if len(pods) == 0 {
		return nil
	}
	// Someone else may have changed the template too, for example to mend a pod's settings.
	newest := newestOf(pods)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return revisionOf(pod) != revisionOf(newest) })
}

func revisionOf(pod corev1.Pod) string {
	return pod.Labels["pod-template-hash"] + pod.Labels["controller-revision-hash"]
}

// awaitsRestart is true of a bare pod whose status still shows the containers that the change will replace.
func (w *wait) awaitsRestart(pod corev1.Pod) bool {
	if w.current.Kind != workload.Pod {
		return false
	}
	return slices.ContainsFunc(w.change.images, func(field workload.ImageField) bool {
		then, now := kube.StatusOf(w.earlier[0], field.Name), kube.StatusOf(pod, field.Name)
		return now.ContainerID == then.ContainerID && now.Image == then.Image && now.RestartCount == then.RestartCount
	})
}
