package kube

import (
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
)

// Containers lists a pod's containers, those that initialise it too.
func Containers(spec corev1.PodSpec) []corev1.Container {
	return slices.Concat(spec.InitContainers, spec.Containers)
}

// ContainerStatuses lists the statuses of a pod's containers, those that initialise it too.
func ContainerStatuses(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// StatusOf returns the zero value for a container that has no status yet.
func StatusOf(pod corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range ContainerStatuses(pod) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// IsReady reports whether a pod is Ready, and is not being deleted.
func IsReady(pod corev1.Pod) bool {
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, isReady)
}

// HasEnded reports whether none of a pod's containers will run again.
func HasEnded(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// ImageID is the image that a container runs, without the scheme that Docker's runtime adds.
// It is a config's digest, or for an image that was pulled, REPOSITORY@DIGEST.
func ImageID(status corev1.ContainerStatus) string {
	return strings.TrimPrefix(strings.TrimPrefix(status.ImageID, "docker://"), "docker-pullable://")
}

// ImageDigest is the digest in a container's ImageID. It is empty until the container has been created.
func ImageDigest(status corev1.ContainerStatus) digest.Digest {
	id := ImageID(status)
	return digest.Digest(id[strings.LastIndexByte(id, '@')+1:])
}

// Role is what a pod does with an image.
type Role string

// The roles, as a message calls them.
const (
	RoleContainer     Role = "container"
	RoleSidecar       Role = "sidecar"
	RoleInitContainer Role = "init container"
	RoleVolume        Role = "volume"
)

// ImageField is a place in a pod's spec that names an image.
type ImageField struct {
	Role   Role
	Name   string // That of the container or the volume.
	Image  string
	Policy corev1.PullPolicy
}

func (f ImageField) String() string { return string(f.Role) + " " + f.Name }

// ImageFields lists all places in a pod's spec that name an image.
func ImageFields(spec corev1.PodSpec) (fields []ImageField) {
	for _, container := range spec.InitContainers {
		role := RoleInitContainer
		if container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			role = RoleSidecar
		}
		fields = append(fields, ImageField{role, container.Name, container.Image, container.ImagePullPolicy})
	}
	for _, container := range spec.Containers {
		fields = append(fields, ImageField{RoleContainer, container.Name, container.Image, container.ImagePullPolicy})
	}
	for _, volume := range spec.Volumes {
		if source := volume.Image; source != nil {
			fields = append(fields, ImageField{RoleVolume, volume.Name, source.Reference, source.PullPolicy})
		}
	}
	return fields
}

// In returns the same place in another spec, or the zero value.
func (f ImageField) In(spec corev1.PodSpec) ImageField {
	for _, other := range ImageFields(spec) {
		if other.Role == f.Role && other.Name == f.Name {
			return other
		}
	}
	return ImageField{}
}
