package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

// bystander uses one of the images, but devload cannot roll it out.
type bystander struct {
	advice string // It is a sentence that names the object, and says what to do.
	isOld  bool   // It is a task that is not known to run this build. AwaitOthers handles the other pods.
}

// isBare reports whether the user has made the pod without a workload.
func isBare(pod corev1.Pod) bool {
	return metav1.GetControllerOfNoCopy(&pod) == nil && pod.Labels[kube.ManagedBy] != kube.Manager
}

// WarnOfTheRest names the tasks that run an older build and cannot be changed,
// and a workload that seems to be meant for an image which nothing uses.
func (p Plan) WarnOfTheRest(ctx context.Context) {
	for _, each := range p.bystanders(ctx) {
		if each.isOld {
			event.WarnOncef(ctx, "%s", each.advice)
		}
	}
	for _, each := range p.images {
		isUsed := slices.ContainsFunc(p.Rollouts, func(r *Rollout) bool { return r.Uses(each.Name) })
		if isUsed || !p.options.includes(each) {
			continue
		}
		for _, w := range p.contents.Workloads {
			advice := adviceOnSpelling(w, each)
			if advice != "" && len(Options{}.usesOf(w, p.images)) == 0 {
				event.WarnOncef(ctx, "nothing uses %s; %s", each.OwnName().Short(), advice)
			}
		}
	}
}

func (p Plan) bystanders(ctx context.Context) (all []bystander) {
	for _, job := range p.contents.Workloads {
		if uses := p.options.usesOf(job, p.images); job.Kind == workload.Job && len(uses) > 0 {
			all = append(all, p.describeJob(job, uses))
		}
	}
	for _, pod := range p.contents.Pods {
		uses := p.options.usesOf(workload.FromPod(pod), p.images)
		if len(uses) == 0 || pod.DeletionTimestamp != nil || p.contents.IsManaged(pod) {
			continue
		}
		switch {
		case isBare(pod) && (kube.HasEnded(pod) || p.options.isOneOff(workload.FromPod(pod))):
			all = append(all, bystander{
				advice: fmt.Sprintf("%s runs only once; to run it with this build, delete it and apply it again",
					workload.FromPod(pod)),
				isOld: !kube.HasEnded(pod) && buildIn(pod, uses).isOld(),
			})
		case metav1.GetControllerOfNoCopy(&pod) != nil && !kube.HasEnded(pod):
			advice := p.adviceOnOwner(ctx, pod, uses[0].image)
			all = append(all, bystander{advice: advice, isOld: !p.isOtherPod(pod) && buildIn(pod, uses).isOld()})
		}
	}
	return slices.Compact(all)
}

func (p Plan) describeJob(job workload.Workload, uses []use) bystander {
	pods := job.PodsAmong(p.contents.Pods)
	if metav1.GetControllerOf(&job) != nil {
		pods = slices.DeleteFunc(pods, kube.HasEnded) // The Job's owner will make the next Job.
	}
	return bystander{
		advice: fmt.Sprintf("%s uses %s, and a Job cannot be changed; to run it with this build, "+
			"delete it and apply it again", job, uses[0].image.Name.Short()),
		isOld: slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return buildIn(pod, uses).isOld() }),
	}
}

// adviceOnOwner is for a pod whose controller is none of the workloads. It names a ReplicaSet's owner, if any.
func (p Plan) adviceOnOwner(ctx context.Context, pod corev1.Pod, report loaders.ImageReport) string {
	owner := metav1.GetControllerOf(&pod)
	if owner.Kind == "Node" {
		return fmt.Sprintf("%s is a static pod; name %s in its manifest on node %s",
			workload.FromPod(pod), report.Ref.Short(), owner.Name)
	}
	if owner.Kind == "ReplicaSet" {
		replicaSet, err := workload.Get(ctx, p.api, workload.ReplicaSet, pod.Namespace, owner.Name)
		if above := metav1.GetControllerOf(&replicaSet); err == nil && above != nil {
			owner = above
		}
	}
	return adviceOnCustom(strings.ToLower(owner.Kind)+"/"+pod.Namespace+"/"+owner.Name, report)
}

func adviceOnCustom(name string, report loaders.ImageReport) string {
	return fmt.Sprintf("%s uses the image, and devload does not change that kind; name %s there, and delete its pods",
		name, report.Name.Short())
}

// WarnOfOutdated names what still runs or names an older build, after a load with no rollout. It sends no request.
func WarnOfOutdated(ctx context.Context, contents workload.Contents, images []loaders.ImageReport, options Options) {
	var previous string
	for _, r := range NewPlan(nil, contents, images, options).Rollouts {
		for _, u := range r.uses {
			if warning := r.describeOutdated(u); warning != "" && warning != previous {
				event.Warnf(ctx, "%s; pass --rollout to move it", warning)
				previous = warning
			}
		}
	}
}

func (r *Rollout) describeOutdated(u use) string {
	current := parsed(u.field.Image)
	if current.IsRef() && !current.IsRefOf(u.image.ID) {
		return fmt.Sprintf("%s still names the older build %s", r.Workload, current.Short())
	}
	var old int
	for _, pod := range r.earlier {
		state := u.buildIn(pod)
		isOld := state == otherBuild || state == unknownBuild && u.hasMoved()
		synced, _ := workload.SyncedTo(pod, u.field.Name)
		if isOld && synced != u.image.ID && pod.Status.Phase == corev1.PodRunning {
			old++
		}
	}
	if old == 0 || current != u.image.Name {
		return ""
	}
	return fmt.Sprintf("%s still runs the old build of %s in %s", r.Workload, current.Short(), countPods(old))
}
