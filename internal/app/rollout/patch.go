package rollout

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

func setImagePatch(w kube.Workload, uses []use) (patch kube.WorkloadPatch, changed bool) {
	patch.Metadata.Annotations = map[string]string{}
	for _, u := range uses {
		current, _ := image.ParseName(u.container.Image)
		if current != u.image.Ref || u.policy() != u.container.ImagePullPolicy {
			u.change(&patch, w, string(u.image.Ref))
			patch.Metadata.Annotations[namePrefix+u.container.Name], changed = string(ownName(u.image)), true
		}
	}
	return patch, changed
}

func restartPatch(w kube.Workload, uses []use, pods []corev1.Pod) (patch kube.WorkloadPatch, stale bool) {
	annotations := map[string]string{restartedAt: time.Now().Format(time.RFC3339Nano)}
	for _, u := range uses {
		annotations[idPrefix+u.container.Name] = u.image.ID.String()
		stale = stale || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !u.runsIn(pod) })
		if u.policy() != u.container.ImagePullPolicy {
			u.change(&patch, w, u.container.Image)
			stale = true
		}
	}
	patch.Spec.Template.Metadata.Annotations = annotations
	return patch, stale
}

// policy is the container's own, if that works: a loaded image cannot be pulled, and one in a registry must be.
func (u use) policy() corev1.PullPolicy {
	unworkable := corev1.PullAlways
	if u.image.Source != "" {
		unworkable = corev1.PullNever
	}
	if u.container.ImagePullPolicy == unworkable {
		return corev1.PullIfNotPresent
	}
	return u.container.ImagePullPolicy
}

// change gives the container this name, with a policy that works.
func (u use) change(patch *kube.WorkloadPatch, w kube.Workload, name string) {
	list := &patch.Spec.Template.Spec.Containers
	isThis := func(c corev1.Container) bool { return c.Name == u.container.Name }
	if slices.ContainsFunc(w.Spec.Template.Spec.InitContainers, isThis) {
		list = &patch.Spec.Template.Spec.InitContainers
	}
	*list = append(*list, kube.ContainerPatch{Name: u.container.Name, Image: name, ImagePullPolicy: u.policy()})
}

// runsIn goes by the pod's image ID. For a pulled image that is a manifest's digest, so then by the last restart.
func (u use) runsIn(pod corev1.Pod) bool {
	for _, status := range kube.ContainerStatuses(pod) {
		id := kube.ImageID(status)
		if status.Name == u.container.Name && !strings.Contains(id, "@") {
			hasID := func(n loaders.NodeReport) bool { return n.ID.String() == id }
			return id != "" && slices.ContainsFunc(u.image.Nodes, hasID)
		}
	}
	return pod.Annotations[idPrefix+u.container.Name] == u.image.ID.String()
}
