package workload

import (
	"context"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
)

// syncPrefix, followed by a container's name, is the pod's annotation for a container that a sync has written into.
// Its value is the container's ID, since a restart undoes a sync, and then the ID of the image whose files it has.
const syncPrefix = "sync.devload.dev/"

// syncerKey is the pod's annotation that names the process which has last synced one of its containers.
const syncerKey = "by.sync.devload.dev/process"

// MarkSynced records that a container has the files of the image with this ID, and not those that it started with.
// An empty ID means that its files are unknown.
func MarkSynced(ctx context.Context, api *kube.Client, pod corev1.Pod, container string, id digest.Digest) error {
	var mark Merge
	mark.Metadata.Annotations = map[string]string{
		syncPrefix + container: kube.StatusOf(pod, container).ContainerID + " " + id.String(),
		syncerKey:              ThisProcess(),
	}
	_, err := FromPod(pod).Patch(ctx, api, mark)
	return err
}

// SyncedBy describes the process that has last synced the pod, as ThisProcess does.
func SyncedBy(pod corev1.Pod) string { return pod.Annotations[syncerKey] }

// SyncedTo reads what MarkSynced has written.
func SyncedTo(pod corev1.Pod, container string) (id digest.Digest, isSynced bool) {
	containerID, imageID, isMarked := strings.Cut(pod.Annotations[syncPrefix+container], " ")
	if !isMarked || containerID != kube.StatusOf(pod, container).ContainerID {
		return "", false
	}
	return digest.Digest(imageID), true
}
