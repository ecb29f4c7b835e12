package forward

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// podFrom reads a word such as v1-ready: the pod's build, and its states. Pods of a later build are younger.
// Every pod names the same image, as with a kept tag.
func podFrom(word string) corev1.Pod {
	states := strings.Split(word, "-")
	build := states[0]
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: word, UID: types.UID(word), CreationTimestamp: metav1.Unix(int64(build[1]), 0),
		OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: build, Controller: new(true)}},
	}}
	pod.Spec.RestartPolicy, pod.Status.Phase = corev1.RestartPolicyAlways, corev1.PodRunning
	status := corev1.ContainerStatus{Name: "main", Image: "web:dev", ImageID: build}
	status.State.Running = &corev1.ContainerStateRunning{}
	crashed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3}}
	wait := func(phase corev1.PodPhase, reason string) {
		pod.Status.Phase = phase
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "absent"}}
	}
	for _, state := range states[1:] {
		switch state {
		case "ready":
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		case "pending":
			wait(corev1.PodPending, "ContainerCreating")
		case "imageless":
			wait(corev1.PodPending, "ErrImageNeverPull")
		case "unschedulable":
			wait(corev1.PodPending, "")
			pod.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "full"},
			}
		case "exited":
			status.State = crashed
		case "crashing":
			wait(corev1.PodRunning, "CrashLoopBackOff")
			status.LastTerminationState = crashed
		case "restarted":
			status.State.Running.StartedAt, status.LastTerminationState = metav1.Now(), crashed
		case "recovered":
			status.LastTerminationState = crashed
		case "initialized":
			done := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
			pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{State: done, LastTerminationState: crashed}}
		case "initcrash":
			wait(corev1.PodPending, "PodInitializing")
			pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{State: crashed}}
		case "evicted":
			pod.Status.Phase = corev1.PodFailed
		case "deleted":
			pod.DeletionTimestamp = new(metav1.Now())
		case "bare":
			pod.OwnerReferences = nil
		}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
	return pod
}

// lineupFrom reads the words of pods. Those with the state "out" are outgoing.
func lineupFrom(words string) lineup {
	var pods []corev1.Pod
	for word := range strings.FieldsSeq(words) {
		pods = append(pods, podFrom(word))
	}
	return newLineup(pods, func(pod corev1.Pod) bool { return strings.HasSuffix(pod.Name, "-out") })
}

func TestWhichPodsAConnectionTries(t *testing.T) {
	for _, c := range []struct {
		pods    string
		stalled time.Duration
		want    string // The pods in order, and then what the connection does if none takes it.
	}{
		{pods: "", want: "waits"},
		{pods: "v1-running", want: "v1-running waits"},
		{pods: "v1-running v1-ready", want: "v1-ready v1-running waits"},
		{pods: "v1-deleted v2-pending", want: "waits"},
		{pods: "v1-evicted v2-pending", want: "waits"},
		{pods: "v1-restarted", want: "v1-restarted waits"},

		// A rollout looks good.
		{pods: "v1-ready-out", want: "waits"},
		{pods: "v1-ready-out v2-pending", want: "waits"},
		{pods: "v1-ready-out v2-running", want: "v2-running waits"},
		{pods: "v1-ready-out v2-initialized", want: "v2-initialized waits"},
		{pods: "v1-ready-out v2-crashing-out", want: "waits"},
		{pods: "v1-ready-out v2-crashing-out v3-pending-out", want: "waits"},

		// Its pod crashes.
		{pods: "v1-ready-out v2-exited", want: "v1-ready-out fails"},
		{pods: "v1-ready-out v2-crashing", want: "v1-ready-out fails"},
		{pods: "v1-ready-out v2-initcrash-out", want: "v1-ready-out fails"},
		{pods: "v1-ready-out v2-restarted", want: "v1-ready-out waits"},
		{pods: "v1-ready-out v2-restarted-ready", want: "v1-ready-out waits"},
		{pods: "v1-ready-out v2-recovered", want: "v2-recovered v1-ready-out waits"},
		{pods: "v1-ready-out v2-pending v2-crashing", want: "v1-ready-out waits"},
		{pods: "v1-ready-out v2-crashing-out v3-crashing", want: "v1-ready-out fails"},
		{pods: "v1-running-out v2-crashing", want: "v1-running-out v2-crashing fails"},
		{pods: "v1-deleted v2-crashing", want: "v2-crashing fails"},
		{pods: "v1-evicted", want: "fails"},

		// Its pod cannot start, or is not created.
		{pods: "v1-ready-out v2-imageless", stalled: shortStall - 1, want: "waits"},
		{pods: "v1-ready-out v2-imageless", stalled: shortStall, want: "v1-ready-out waits"},
		{pods: "v2-imageless", stalled: longStall - 1, want: "waits"},
		{pods: "v2-imageless", stalled: longStall, want: "fails"},
		{pods: "v1-ready-out", stalled: longStall - 1, want: "waits"},
		{pods: "v1-ready-out", stalled: longStall, want: "v1-ready-out waits"},

		// No rollout is under way.
		{pods: "v1-ready v2-ready", want: "v2-ready waits"},
		{pods: "v1-ready v2-running", want: "v2-running v1-ready waits"},
		{pods: "v1-ready v2-pending", want: "v1-ready waits"},
		{pods: "v1-ready v2-restarted", want: "v1-ready waits"},
		{pods: "v1-recovered-ready v2-crashing", want: "v1-recovered-ready v2-crashing fails"},
	} {
		chosen := lineupFrom(c.pods).choose(stall{reason: "it is stuck", lasted: c.stalled})
		var got []string
		for _, pod := range chosen.pods {
			got = append(got, pod.Name)
		}
		got = append(got, map[bool]string{true: "fails", false: "waits"}[chosen.isLastTry])
		if strings.Join(got, " ") != c.want {
			t.Errorf("with %q stalled for %s: got %q, want %q", c.pods, c.stalled, got, c.want)
		}
	}
}

func TestANewPodIsMissedOnlyIfOneIsDue(t *testing.T) {
	for pods, want := range map[string]bool{
		"v1-ready-out":            true,
		"v1-ready-out v1-deleted": false,
		"v1-ready-bare-out":       false,
		"v1-ready-out v2-pending": false,
		"":                        false,
	} {
		if got := lineupFrom(pods).lacksNewPod(); got != want {
			t.Errorf("%q lack a new pod: %t, want %t", pods, got, want)
		}
	}
}
