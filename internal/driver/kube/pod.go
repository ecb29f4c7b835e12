package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Containers lists a pod's containers, including its init containers.
func Containers(spec corev1.PodSpec) []corev1.Container {
	return slices.Concat(spec.InitContainers, spec.Containers)
}

// ContainerStatuses lists the statuses of a pod's containers, including its init containers.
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

// LastExit returns how a container's latest finished run ended, or nil.
func LastExit(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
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

// PodsBehind lists the pods that a Service selects.
func (c *Client) PodsBehind(ctx context.Context, service corev1.Service) ([]corev1.Pod, error) {
	return Pods.List(ctx, c, service.Namespace, Selector{Labels: labels.FormatLabels(service.Spec.Selector)})
}
