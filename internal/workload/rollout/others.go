package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/podnews"
)

// timeToFollow is how long another controller may take to begin replacing its pods after a rollout.
const timeToFollow = 10 * time.Second

// otherPod is a long-running pod that uses the images, and whose controller devload does not change.
type otherPod struct {
	corev1.Pod
	uses []use
}

// otherPods leaves out tasks, which end by themselves.
func (p Plan) otherPods(pods []corev1.Pod) (others []otherPod) {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || kube.HasEnded(pod) || !p.isOtherPod(pod) {
			continue
		}
		if uses := p.usesOfOther(pod); len(uses) > 0 {
			others = append(others, otherPod{pod, uses})
		}
	}
	return others
}

// usesOfOther also matches a pod by an image name that it shares with a workload, since only the workload records which
// of a repository's programs a content reference stands for.
func (p Plan) usesOfOther(pod corev1.Pod) []use {
	uses := p.options.usesOf(workload.FromPod(pod), p.images)
	if len(uses) > 0 {
		return uses
	}
	for _, r := range p.Rollouts {
		for _, u := range r.uses {
			if field := u.field.In(pod.Spec); field.Image == u.field.Image {
				uses = append(uses, p.options.useOf(field, u.image))
			}
		}
	}
	return uses
}

func (p Plan) isOtherPod(pod corev1.Pod) bool {
	isLasting := pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	return isLasting && metav1.GetControllerOfNoCopy(&pod) != nil && !p.contents.IsManaged(pod)
}

// AwaitOthers fails if pods that devload cannot replace stay on an older build. Call it after the Rollouts have run.
//
// It waits for them, since their controller may follow a workload that has been changed. For example, an Argo Rollout
// takes its template from a Deployment that has no replicas.
func (p Plan) AwaitOthers(ctx context.Context) error {
	waiting := p.othersWait(deadlineOf(ctx))
	if waiting == nil {
		return p.onlyOldTasks()
	}
	subject := kube.Pods.Matching(p.options.Namespace, kube.Selector{})
	err := p.api.Until(ctx, kube.Wait{On: []kube.Subject{subject}, Alarm: waiting.deadline}, func() (bool, error) {
		pods, err := kube.Pods.List(ctx, p.api, p.options.Namespace, kube.Selector{})
		if err != nil {
			return false, err
		}
		isDone, whyLate := waiting.check(pods)
		if whyLate != nil {
			return false, whyLate(ctx)
		}
		return isDone, nil
	})
	return problem.RolloutFailed.Default(err)
}

// othersWait is the wait for the pods that devload cannot replace.
type othersWait struct {
	plan                  Plan
	before                []otherPod
	mustBeginBy, deadline time.Time
}

// othersWait returns nil if none of those pods is on an older build.
func (p Plan) othersWait(deadline time.Time) *othersWait {
	before := p.otherPods(p.contents.Pods)
	if !slices.ContainsFunc(before, func(pod otherPod) bool { return buildIn(pod.Pod, pod.uses).isOld() }) {
		return nil
	}
	mustBeginBy := time.Now().Add(min(timeToFollow, time.Until(deadline)))
	return &othersWait{plan: p, before: before, mustBeginBy: mustBeginBy, deadline: deadline}
}

// check takes all pods of the namespace. whyLate is set if the time is up. It sends requests.
func (o *othersWait) check(pods []corev1.Pod) (isDone bool, whyLate func(context.Context) error) {
	shouldHaveBegun := !time.Now().Before(o.mustBeginBy)
	others := o.plan.otherPods(pods)
	if len(others) == 0 {
		return shouldHaveBegun, nil // Their successors may be yet to come.
	}
	var old, starting []otherPod
	var hasBegun bool
	for _, pod := range others {
		isOld := buildIn(pod.Pod, pod.uses).isOld()
		hasBegun = hasBegun || !isOld && !slices.ContainsFunc(o.before, pod.isSame)
		switch {
		case isOld && !pod.isOtherVersion(pods):
			old = append(old, pod)
		case !isOld && !kube.IsReady(pod.Pod):
			starting = append(starting, pod)
		}
	}
	isLate := !time.Now().Before(o.deadline) || len(starting) == 0 && !hasBegun && shouldHaveBegun
	if len(old)+len(starting) > 0 && isLate {
		return false, func(ctx context.Context) error { return o.plan.whyOthersAreLate(ctx, old, starting) }
	}
	return len(old)+len(starting) == 0, nil
}

// onlyOldTasks returns an error if no workload has replicas, and the images run only in tasks, on older builds.
func (p Plan) onlyOldTasks() (err error) {
	if slices.ContainsFunc(p.Rollouts, func(r *Rollout) bool { return replicasOf(r.Workload) > 0 }) {
		return nil
	}
	for _, pod := range p.contents.Pods {
		uses := p.options.usesOf(workload.FromPod(pod), p.images)
		wasAwaited := slices.ContainsFunc(p.Rollouts, func(r *Rollout) bool { return r.Workload.Owns(pod) })
		switch {
		case len(uses) == 0 || pod.DeletionTimestamp != nil || kube.HasEnded(pod) || wasAwaited:
		case !buildIn(pod, uses).isOld():
			return nil
		default:
			err = problem.RolloutFailed.Errorf("pod %s runs an older build, and no pod runs this one; "+
				"start that task again, or scale %s up", pod.Name, p.Rollouts[0].Workload)
		}
	}
	return err
}

func (o otherPod) isSame(other otherPod) bool { return o.UID == other.UID }

// isOtherVersion reports whether the pod asks for another tag of an image, beside pods that run this build of it.
func (o otherPod) isOtherVersion(pods []corev1.Pod) bool {
	return !slices.ContainsFunc(o.uses, func(u use) bool {
		name := parsed(u.field.Image)
		return name.IsRef() || name == u.image.Name || name == u.image.OwnName() || !u.runsIn(pods)
	})
}

func (u use) runsIn(pods []corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		fields := workload.ImageFields(pod.Spec)
		return kube.IsReady(pod) && slices.ContainsFunc(fields, func(field workload.ImageField) bool {
			return use{field: field, image: u.image, synced: u.synced}.buildIn(pod) == thisBuild
		})
	})
}

func (p Plan) whyOthersAreLate(ctx context.Context, old, starting []otherPod) error {
	if len(starting) > 0 {
		return fmt.Errorf("pod %s is not ready: %s", starting[0].Name, podnews.Why(ctx, p.api, starting[0].Pod))
	}
	var failures []error
	var given []string
	for _, pod := range old {
		advice := p.adviceOnOwner(ctx, pod.Pod, pod.uses[0].image)
		if !slices.Contains(given, advice) {
			given = append(given, advice)
			failures = append(failures, fmt.Errorf("pod %s still runs an older build: %s", pod.Name, advice))
		}
	}
	return errors.Join(failures...)
}
