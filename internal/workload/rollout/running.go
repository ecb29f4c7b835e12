package rollout

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/loaders"
)

// build is which build a pod runs. A later value is further from the wanted one.
type build int

const (
	thisBuild    build = iota
	notStarted         // The container has yet to be created, and names the image.
	unknownBuild       // The status does not show it, as for a volume, and the pod may be older than the image.
	otherBuild
)

func (b build) isOld() bool { return b >= unknownBuild }

// buildIn returns the build of the use that is furthest from the wanted build.
func buildIn(pod corev1.Pod, uses []use) (worst build) {
	for _, u := range uses {
		worst = max(worst, u.buildIn(pod))
	}
	return worst
}

// buildIn compares the container's image ID. Only where the ID cannot decide does it compare what the pod names.
func (u use) buildIn(pod corev1.Pod) build {
	if u.synced != nil && u.synced.HasSynced(pod, u.field, u.image) {
		return thisBuild
	}
	// Whoever has written into the container may have been killed halfway.
	if _, isSynced := workload.SyncedTo(pod, u.field.Name); isSynced && u.field.Role != workload.RoleVolume {
		return otherBuild
	}
	field := u.field.In(pod.Spec)
	namesBuild := parsed(field.Image) == u.image.Ref
	byName := unknownBuild
	if namesBuild || u.leadsToImage(field) && pod.Annotations[idKey(u.field)] == u.image.ID.String() {
		byName = thisBuild
	}
	if u.field.Role == workload.RoleVolume {
		return byName
	}
	status := kube.StatusOf(pod, u.field.Name)
	id := kube.ImageDigest(status)
	hasStarted := id != "" || status.State.Running != nil || status.State.Terminated != nil
	// On containerd, devload knows all of an image's digests, except for one that a later pull of this build adds.
	isCertain := id != "" && strings.HasPrefix(status.ContainerID, "containerd://") &&
		(!namesBuild || !strings.Contains(status.ImageID, "@"))
	switch {
	case slices.Contains(u.image.Digests, id):
		return thisBuild
	case !hasStarted && u.leadsToImage(field):
		return notStarted
	case !hasStarted || isCertain:
		return otherBuild
	}
	return byName
}

// hasMoved reports whether the load has given the image's name to this build just now.
func (u use) hasMoved() bool {
	return slices.ContainsFunc(u.image.Nodes, func(n loaders.NodeReport) bool { return n.Status == loaders.Loaded })
}

// leadsToImage reports whether a container that is created now from this field gets the image.
func (u use) leadsToImage(field workload.ImageField) bool {
	name := parsed(field.Image)
	return (name == u.image.Ref || name == u.image.Name) && u.workablePolicy(field.Policy) == field.Policy
}

// workablePolicy returns the policy if it works, and otherwise IfNotPresent.
// An image that was loaded cannot be pulled, and an image in a registry must be pulled.
func (u use) workablePolicy(policy corev1.PullPolicy) corev1.PullPolicy {
	unworkable := corev1.PullAlways
	if u.image.Source != "" {
		unworkable = corev1.PullNever
	}
	if policy == unworkable {
		return corev1.PullIfNotPresent
	}
	return policy
}

// Runs reports whether a pod runs one of the images. awaits is true if it will run one once it starts.
func Runs(pod corev1.Pod, images []loaders.ImageReport) (runs, awaits bool) {
	for _, field := range workload.ImageFields(pod.Spec) {
		for _, each := range images {
			state := use{field: field, image: each}.buildIn(pod)
			runs = runs || state == thisBuild
			awaits = awaits || state == notStarted
		}
	}
	return runs, awaits
}
