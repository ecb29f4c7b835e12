package podnews

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/testkit/kubetest"
)

func podIn(image string, status corev1.ContainerStatus) (pod corev1.Pod) {
	status.Name = "main"
	pod.Namespace, pod.UID = kubetest.Namespace, "web"
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	pod.Spec.Containers = []corev1.Container{{Name: "main", Image: image}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
	return pod
}

func exited(id string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ContainerID: id, ExitCode: 3}}
}

func waiting(reason string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "not\nfound"}}
}

func TestEachExitAndEachReasonIsReportedOnce(t *testing.T) {
	type status = corev1.ContainerStatus
	const exit = "container main exited with status 3"
	reporter := Reporter{API: kubetest.Start(t).Client(t)}
	reporter.Skip(podIn("v1", status{State: exited("before")}))
	for step, c := range []struct {
		image  string
		status status
		want   []string
	}{
		{"v1", status{State: waiting("CrashLoopBackOff"), LastTerminationState: exited("before")}, nil},
		{"v1", status{State: exited("a")}, []string{exit}},
		{"v1", status{ContainerID: "b", LastTerminationState: exited("a")}, nil},
		// The kubelet stops the container b because its image has changed.
		{
			"v2",
			status{State: waiting("ErrImagePull"), LastTerminationState: exited("b")},
			[]string{"container main waits: ErrImagePull: not found"},
		},
		{"v2", status{State: waiting("ImagePullBackOff")}, nil},
	} {
		if got := reporter.Look(t.Context(), podIn(c.image, c.status)); !slices.Equal(got, c.want) {
			t.Errorf("at step %d, got %q, want %q", step, got, c.want)
		}
	}
}

func TestOnlyAWarningOfTheCurrentRunExplainsAPod(t *testing.T) {
	cluster := kubetest.Start(t)
	api, started := cluster.Client(t), time.Now()
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}}
	pod := podIn("v1", corev1.ContainerStatus{State: running})
	for _, c := range []struct {
		reason, message string
		after           time.Duration
		want            string
	}{
		{"Unhealthy", "an earlier run", -time.Minute, ""},
		{"Unhealthy", "this run", time.Minute, "this run"},
		{"BackOff", "what the status shows", 2 * time.Minute, "this run"},
		{"Unhealthy", "a later probe", 3 * time.Minute, "a later probe"},
	} {
		cluster.Add("events", &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: c.message},
			InvolvedObject: corev1.ObjectReference{UID: pod.UID, FieldPath: "spec.containers{main}"},
			Type:           corev1.EventTypeWarning, Reason: c.reason, Message: c.message,
			LastTimestamp: metav1.NewTime(started.Add(c.after)),
		})
		if got := Why(t.Context(), api, pod); got != c.want {
			t.Errorf("after the event about %s, got %q, want %q", c.message, got, c.want)
		}
	}
}

func TestAFailingProbeIsNewsOnlyOnceAStartHasTakenLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		pod := podIn("v1", corev1.ContainerStatus{State: running})
		var warnings []corev1.Event
		for _, probe := range []string{"Startup", "Readiness", "Liveness"} {
			warnings = append(warnings, corev1.Event{
				InvolvedObject: corev1.ObjectReference{FieldPath: "spec.containers{main}"},
				Type:           corev1.EventTypeWarning, Reason: "Unhealthy", Message: probe + " probe failed",
			})
		}
		reporter := Reporter{Warnings: func() []corev1.Event { return warnings }}
		began := time.Now()
		newsUntilQuiet := func() (all []string) {
			for {
				for _, news := range reporter.Look(t.Context(), pod) {
					all = append(all, fmt.Sprint(time.Since(began), " ", news))
				}
				if reporter.NextLook().IsZero() {
					return all
				}
				time.Sleep(time.Until(reporter.NextLook()))
			}
		}
		want := []string{"3s Liveness probe failed", "1m0s Startup probe failed", "1m0s Readiness probe failed"}
		if got := newsUntilQuiet(); !slices.Equal(got, want) {
			t.Errorf("at the start, got %q, want %q", got, want)
		}

		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		newsUntilQuiet()
		pod.Status.Conditions, warnings, began = nil, warnings[1:2], time.Now()
		if got, want := newsUntilQuiet(), []string{"3s Readiness probe failed"}; !slices.Equal(got, want) {
			t.Errorf("once it has been ready, got %q, want %q", got, want)
		}
	})
}
