package kube

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ImageID is the image that a container runs, without the scheme that Docker's runtime adds.
// It is a config's digest, or for an image that was pulled, REPOSITORY@DIGEST.
func ImageID(status corev1.ContainerStatus) string {
	return strings.TrimPrefix(strings.TrimPrefix(status.ImageID, "docker://"), "docker-pullable://")
}
