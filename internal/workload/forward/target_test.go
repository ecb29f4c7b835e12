package forward

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// podsFrom reads words such as v1-ready, from the oldest pod to the newest. The first part is the pod's image.
func podsFrom(words string) (pods []corev1.Pod) {
	for i, name := range strings.Fields(words) {
		image, state, _ := strings.Cut(name, "-")
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(int64(i), 0)}}
		status := corev1.ContainerStatus{ImageID: image}
		status.State.Running = &corev1.ContainerStateRunning{}
		pod.Status.Phase = corev1.PodRunning
		switch state {
		case "ready":
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		case "pending":
			pod.Status.Phase = corev1.PodPending
		case "crashing":
			status.State.Running = nil
		case "deleted":
			pod.DeletionTimestamp = &metav1.Time{Time: time.Now()}
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
		pods = append(pods, pod)
	}
	return pods
}

func TestWhichPodTakesAConnection(t *testing.T) {
	for pods, want := range map[string]string{
		"v1-running":            "v1-running",
		"v1-ready v2-running":   "v2-running",
		"v1-ready v1-running":   "v1-ready",
		"v1-ready v2-crashing":  "v1-ready",
		"v1-ready v2-pending":   "v1-ready",
		"v1-crashing":           "v1-crashing",
		"v1-deleted v2-pending": "",
	} {
		if got, _ := choosePod(podsFrom(pods)); got.Name != want {
			t.Errorf("of %s, %q is chosen, want %q", pods, got.Name, want)
		}
	}
}
