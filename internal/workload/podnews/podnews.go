// Package podnews explains why a pod is not ready: it reports each exit of a container, and each reason to wait.
package podnews

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
)

const (
	// quietTime is how long a pod may be unready before its events are reported. A first mount often comes too early.
	quietTime = 3 * time.Second
	// longStart is how long a program may take to answer its probes for the first time before that is news.
	longStart = time.Minute
)

// Reporter follows one pod. It is for one goroutine.
type Reporter struct {
	API *kube.Client
	// QuotesLog adds a container's last line to the news of its exit, for a user who does not see its log.
	QuotesLog bool
	// Warnings, if set, returns the pod's events from memory. Otherwise the API server is asked for them.
	Warnings func() []corev1.Event

	exits        map[string]bool // The keys are the IDs of the containers whose exit needs no report.
	reasons      map[string]bool // The keys are the subjects reported since the pod was last ready.
	last         corev1.Pod
	unreadySince time.Time
	lookedAt     time.Time
	wasReady     bool
}

// Skip keeps the pod's past exits from being reported.
func (r *Reporter) Skip(pod corev1.Pod) {
	r.remember(pod)
	for _, status := range kube.ContainerStatuses(pod) {
		for _, exit := range exitsOf(status) {
			r.exits[exit.ContainerID] = true
		}
	}
}

func (r *Reporter) remember(pod corev1.Pod) {
	if r.exits == nil {
		r.exits, r.reasons = map[string]bool{}, map[string]bool{}
	}
	// The kubelet stops a container whose image has been changed, and that exit is no fault.
	for _, before := range workload.ImageFields(r.last.Spec) {
		if before.In(pod.Spec).Image != before.Image {
			r.exits[kube.StatusOf(r.last, before.Name).ContainerID] = true
		}
	}
	r.last = pod
}

// Look returns what is new about the pod.
func (r *Reporter) Look(ctx context.Context, pod corev1.Pod) []string {
	r.remember(pod)
	r.lookedAt = time.Now()
	news := r.newExits(ctx, pod)
	// A container that has exited starts all over again.
	r.wasReady = r.wasReady && len(news) == 0
	if kube.IsReady(pod) || kube.HasEnded(pod) {
		r.unreadySince, r.wasReady = time.Time{}, true
		clear(r.reasons)
		return news
	}
	if r.unreadySince.IsZero() {
		r.unreadySince = time.Now()
	}
	reasons := reasonsInStatus(pod)
	if time.Since(r.unreadySince) >= quietTime {
		reasons = append(reasons, reasonsInEvents(r.events(ctx, pod), pod)...)
	}
	isStarting := !r.wasReady && time.Since(r.unreadySince) < longStart
	for _, each := range reasons {
		if !r.reasons[each.subject] && (!each.isPartOfStart || !isStarting) {
			r.reasons[each.subject] = true
			news = append(news, each.text)
		}
	}
	return news
}

// NextLook is when Look may have more to say though neither the pod nor its events have changed. It may be zero.
func (r *Reporter) NextLook() time.Time {
	for _, delay := range []time.Duration{quietTime, longStart} {
		if at := r.unreadySince.Add(delay); at.After(r.lookedAt) {
			return at
		}
	}
	return time.Time{}
}

func (r *Reporter) events(ctx context.Context, pod corev1.Pod) []corev1.Event {
	if r.Warnings != nil {
		return r.Warnings()
	}
	return Events(event.Drop(ctx, event.Waiting), r.API, pod)
}

func (r *Reporter) newExits(ctx context.Context, pod corev1.Pod) (news []string) {
	for _, status := range kube.ContainerStatuses(pod) {
		for _, exit := range exitsOf(status) {
			if r.exits[exit.ContainerID] || WasMeantToEnd(pod, status.Name, exit) {
				continue
			}
			r.exits[exit.ContainerID] = true
			text := "container " + status.Name + " " + DescribeExit(exit)
			if r.QuotesLog {
				text += r.quoteLastLine(ctx, pod, status)
			}
			news = append(news, text)
		}
	}
	return news
}

func (r *Reporter) quoteLastLine(ctx context.Context, pod corev1.Pod, status corev1.ContainerStatus) string {
	options := kube.LogOptions{Container: status.Name, Lines: 1, Previous: status.State.Running != nil}
	line := readLog(ctx, r.API, pod, options)
	if line == "" {
		return ""
	}
	return fmt.Sprintf(", after printing %.200q", line)
}

// exitsOf lists the exits that a status still shows, the earlier first.
func exitsOf(status corev1.ContainerStatus) []*corev1.ContainerStateTerminated {
	exits := []*corev1.ContainerStateTerminated{status.LastTerminationState.Terminated, status.State.Terminated}
	return slices.DeleteFunc(exits, func(exit *corev1.ContainerStateTerminated) bool { return exit == nil })
}

// WasMeantToEnd is true of a clean exit of an init container, or of a pod that does not restart.
func WasMeantToEnd(pod corev1.Pod, container string, exit *corev1.ContainerStateTerminated) bool {
	isInit := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container })
	return exit.ExitCode == 0 && (isInit || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways)
}

// DescribeExit continues a sentence that a container's name starts.
func DescribeExit(exit *corev1.ContainerStateTerminated) string {
	text := fmt.Sprintf("exited with status %d", exit.ExitCode)
	if !slices.Contains([]string{"", "Error", "Completed"}, exit.Reason) {
		text += " (" + exit.Reason + ")"
	}
	if exit.Message != "" {
		text += ": " + oneLine(exit.Message)
	}
	return text
}

// reason is why a pod waits. Its subject stays the same while details of its text, such as a time, change.
type reason struct {
	subject, text string
	isPartOfStart bool // A program that is still starting causes it too.
}

// Why says what a pod waits for now, or nothing if the cluster gives no reason.
func Why(ctx context.Context, api *kube.Client, pod corev1.Pod) string {
	reasons := reasonsInStatus(pod)
	if len(reasons) == 0 {
		reasons = reasonsInEvents(Events(ctx, api, pod), pod)
	}
	if len(reasons) == 0 {
		return ""
	}
	return reasons[0].text
}

// WhyByStatus is like Why, but sends no request, and so knows only what the pod's status shows.
func WhyByStatus(pod corev1.Pod) string {
	if reasons := reasonsInStatus(pod); len(reasons) > 0 {
		return reasons[0].text
	}
	return ""
}

// usualWaits are part of every start, or follow an exit that has been reported.
var usualWaits = []string{"ContainerCreating", "PodInitializing", "CrashLoopBackOff", "RunContainerError"}

func reasonsInStatus(pod corev1.Pod) (reasons []reason) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			text := "no node takes it yet: " + cmp.Or(condition.Message, condition.Reason)
			reasons = append(reasons, reason{subject: "node", text: text})
		}
	}
	for _, status := range kube.ContainerStatuses(pod) {
		waiting := status.State.Waiting
		if waiting == nil || slices.Contains(usualWaits, waiting.Reason) {
			continue
		}
		reasons = append(reasons, reason{
			subject: status.Name + " " + strings.Replace(waiting.Reason, "ImagePullBackOff", "ErrImagePull", 1),
			text:    fmt.Sprintf("container %s waits: %s: %s", status.Name, waiting.Reason, oneLine(waiting.Message)),
		})
	}
	return reasons
}

// ignoredReasons mark the events that only repeat the pod's status, or that delay no pod.
var ignoredReasons = []string{
	"BackOff", "Failed", "FailedScheduling", "ErrImageNeverPull", "InspectFailed",
	"MissingClusterDNS", "DNSConfigForming",
}

// reasonsInEvents finds what no status holds, such as why a probe or a mount fails. It keeps the events' order.
func reasonsInEvents(events []corev1.Event, pod corev1.Pod) (reasons []reason) {
	for _, event := range events {
		isIgnored := event.Type != corev1.EventTypeWarning || slices.Contains(ignoredReasons, event.Reason)
		if isIgnored || isPast(event, pod) {
			continue
		}
		firstWord, _, _ := strings.Cut(event.Message, " ") // It names the kind of probe.
		reasons = append(reasons, reason{
			subject:       event.InvolvedObject.FieldPath + " " + event.Reason + " " + firstWord,
			text:          strings.TrimSuffix(oneLine(event.Message), ":"),
			isPartOfStart: event.Reason == "Unhealthy" && firstWord != "Liveness",
		})
	}
	return reasons
}

// isPast is true of an event about a run that has ended, or about a start that has since succeeded.
func isPast(event corev1.Event, pod corev1.Pod) bool {
	_, container, isOfContainer := strings.Cut(strings.TrimSuffix(event.InvolvedObject.FieldPath, "}"), "{")
	if !isOfContainer {
		return pod.Status.Phase != corev1.PodPending
	}
	running := kube.StatusOf(pod, container).State.Running
	return running == nil || event.LastTimestamp.Before(&running.StartedAt)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
