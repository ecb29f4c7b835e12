package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// restartKey is the template's annotation whose change replaces the pods.
// A manifest in Git may have kubectl's annotation, and a reconciler would then set it back.
func restartKey(w workload.Workload) string {
	if _, isReconciled := reconcilerOf(w); isReconciled {
		return "devload.dev/restartedAt"
	}
	return "kubectl.kubernetes.io/restartedAt"
}

// nameKey is the workload's annotation that remembers which name a content reference stands for.
func nameKey(field workload.ImageField) string { return annotationKey("image.devload.dev", field) }

// idKey is the template's annotation that holds the ID of the image which its pods are meant to run.
// It also makes each build's template differ, so that a workload which returns to its tag does not reuse old pods.
func idKey(field workload.ImageField) string { return annotationKey("id.devload.dev", field) }

func annotationKey(domain string, field workload.ImageField) string {
	if field.Role == workload.RoleVolume {
		domain = "volume." + domain
	}
	return domain + "/" + field.Name
}

// hasStrayed reports whether a workload that was rolled out needs that again, as after an apply of its manifest.
func (r *Rollout) hasStrayed() bool { return !r.asksForBuild() && r.needsChange() }

// asksForBuild reports whether the template itself stands for this build, so that any older pods will be replaced.
func (r *Rollout) asksForBuild() bool {
	return !slices.ContainsFunc(r.uses, func(u use) bool { return !u.isAskedBy(r.Workload.Spec.Template) })
}

func (u use) isAskedBy(template corev1.PodTemplateSpec) bool {
	isThisBuild := template.Annotations[idKey(u.field)] == u.image.ID.String() || parsed(u.field.Image) == u.image.Ref
	return isThisBuild && u.leadsToImage(u.field)
}

func (r *Rollout) needsChange() bool {
	wanted, _ := r.wanted()
	return !r.changeFor(wanted).isEmpty()
}

// wanted returns the uses with the names and policies that the workload is to have.
// leftOld says which parts of a bare pod keep an older image.
func (r *Rollout) wanted() (_ []use, leftOld error) {
	if r.Workload.Kind == workload.Pod {
		return r.wantedInPod()
	}
	return r.wantedUses(), nil
}

func (r *Rollout) wantedUses() []use {
	if r.mayStayAsItIs() {
		return r.uses
	}
	wanted := slices.Clone(r.uses)
	for i, u := range wanted {
		name := u.image.Ref
		if u.keepsTag {
			name = u.image.Name
		}
		wanted[i].field.Image = spelt(name, u.field.Image)
		wanted[i].field.Policy = u.workablePolicy(u.field.Policy)
	}
	return wanted
}

// spelt returns the name, in the workload's own spelling if the workload has that name already.
func spelt(name image.Name, written string) string {
	if parsed(written) == name {
		return written
	}
	return string(name)
}

// wantedInPod changes only what the kubelet acts on: the image of a container that runs.
// That restarts the container within the pod, so devload never has to make a user's pod anew.
// leftOld explains the other uses that are not known to have this build.
func (r *Rollout) wantedInPod() (wanted []use, leftOld error) {
	const remake = "make the pod anew, as with `kubectl replace --force -f FILE`"
	var unchangeable []error
	for _, u := range r.uses {
		state := u.buildIn(r.earlier[0])
		switch {
		case state == thisBuild, state == notStarted && u.hasNameOnEveryNode() && !u.isStuckIn(r.earlier[0]):
			wanted = append(wanted, u)
		case u.workablePolicy(u.field.Policy) != u.field.Policy:
			return nil, fmt.Errorf(
				"its %s has the pull policy %s, which a pod cannot change; set %s in its manifest, and %s",
				u.field, u.field.Policy, corev1.PullIfNotPresent, remake)
		case u.field.Role == workload.RoleVolume && u.leadsToImage(u.field) && !u.hasMoved():
			unchangeable = append(unchangeable, fmt.Errorf(
				"it does not show which build its %s has; name %s there, and %s", u.field, u.image.Ref.Short(), remake))
		case u.field.Role == workload.RoleVolume, u.field.Role == workload.RoleInitContainer && state.isOld():
			unchangeable = append(unchangeable,
				fmt.Errorf("its %s keeps the image that it started with; %s", u.field, remake))
		default:
			u.field.Image = u.nameToRestartUnder()
			wanted = append(wanted, u)
		}
	}
	return wanted, errors.Join(unchangeable...)
}

// nameToRestartUnder returns a name other than the container's, since only a new name makes the kubelet restart it.
func (u use) nameToRestartUnder() string {
	if u.keepsTag {
		for _, spelling := range []string{u.image.Name.Short(), string(u.image.Name)} {
			if spelling != u.field.Image {
				return spelling
			}
		}
	}
	return spelt(u.image.Ref, u.field.Image)
}

// changeFor returns the change that gives the workload the wanted fields, and replaces the pods of other builds.
func (r *Rollout) changeFor(wanted []use) change {
	needed := change{annotations: map[string]string{}, podAnnotations: map[string]string{}}
	for _, u := range wanted {
		if u.field != u.field.In(r.Workload.Spec.Template.Spec) {
			needed.images = append(needed.images, u.field)
			needed.annotations[nameKey(u.field)] = string(u.image.OwnName())
		}
	}
	byTag := slices.DeleteFunc(slices.Clone(wanted), func(u use) bool { return !u.keepsTag })
	mustRestart := r.Workload.Kind != workload.Pod && (len(needed.images) > 0 || r.keepsWrongPods()) &&
		slices.ContainsFunc(r.earlier, func(pod corev1.Pod) bool { return needsRestart(pod, byTag) })
	if len(needed.images) == 0 && !mustRestart {
		return change{}
	}
	for _, u := range wanted {
		needed.podAnnotations[idKey(u.field)] = u.image.ID.String()
	}
	if mustRestart {
		needed.podAnnotations[restartKey(r.Workload)] = time.Now().Format(time.RFC3339Nano)
	}
	return needed
}

// needsRestart is true of a pod that is not known to run the images, or to be starting from them.
func needsRestart(pod corev1.Pod, wanted []use) bool {
	pod.Annotations = maps.Clone(pod.Annotations)
	for _, u := range wanted {
		if u.hasMoved() {
			delete(pod.Annotations, idKey(u.field)) // The pod may have been made while the tag was on another build.
		}
	}
	isStuck := slices.ContainsFunc(wanted, func(u use) bool { return u.isStuckIn(pod) })
	return !kube.HasEnded(pod) && (buildIn(pod, wanted).isOld() || isStuck)
}

// warnOfNextApply names what the user's manifests would bring back, where that does not lead to the newest build.
func (r *Rollout) warnOfNextApply(ctx context.Context, wanted []use) {
	for _, u := range wanted {
		found := u.field.In(r.Workload.Spec.Template.Spec)
		if name := parsed(found.Image); name != u.image.Name && !name.IsRef() {
			event.WarnOncef(ctx, "%s names %s, and the next apply of its manifest brings that back; %s",
				r.Workload, name.Short(), u.adviceOnName())
		}
		if found.Policy != u.field.Policy {
			event.WarnOncef(ctx, "%s gets the pull policy %s in place of %s; set that in its manifest too, "+
				"so that the next apply keeps it", r.Workload, u.field.Policy, found.Policy)
		}
		if r.Workload.Kind == workload.Pod && u.keepsTag && parsed(u.field.Image).IsRef() && found != u.field {
			event.WarnOncef(ctx, "%s cannot restart under its tag, so it gets the image's content reference",
				r.Workload)
		}
	}
}

// adviceOnName is for a manifest that names another tag. By default, Kubernetes always pulls the tag latest.
func (u use) adviceOnName() string {
	if u.image.Name.Tag() != "latest" || u.image.Source != "" {
		return "name " + u.image.Name.Short() + " there"
	}
	return fmt.Sprintf("give the image that name, or name %s there with the pull policy %s",
		u.image.Name.Short(), corev1.PullIfNotPresent)
}
