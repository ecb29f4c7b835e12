package kube

import (
	"context"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
)

// syncPrefix, with a container's name, is the pod's annotation for a container that devload has written files into.
// Its value is the container's ID, since a restart undoes that, and then the ID of the image whose files it has.
const syncPrefix = "sync.devload.dev/"

// MarkSynced says that a container no longer has the files of its own image. An empty ID means that they are unknown.
func (c *Client) MarkSynced(ctx context.Context, pod corev1.Pod, container string, id digest.Digest) error {
	value := StatusOf(pod, container).ContainerID + " " + id.String()
	_, err := c.Change(ctx, AsWorkload(pod), Change{Annotations: map[string]string{syncPrefix + container: value}})
	return err
}

// SyncedTo reads what MarkSynced has written.
func SyncedTo(pod corev1.Pod, container string) (id digest.Digest, isSynced bool) {
	run, imageID, isMarked := strings.Cut(pod.Annotations[syncPrefix+container], " ")
	if !isMarked || run != StatusOf(pod, container).ContainerID {
		return "", false
	}
	return digest.Digest(imageID), true
}
