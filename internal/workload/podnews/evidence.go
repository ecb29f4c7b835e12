package podnews

import (
	"context"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
)

// Events lists a pod's events, newest first. It returns none if they cannot be read.
func Events(ctx context.Context, api *kube.Client, pod corev1.Pod) []corev1.Event {
	aboutPod := kube.Selector{Fields: "involvedObject.uid=" + string(pod.UID)}
	events, _ := kube.Events.List(ctx, api, pod.Namespace, aboutPod)
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	slices.Reverse(events)
	return events
}

// LastLines returns the end of what a container printed in this run, or else in the run before.
func LastLines(ctx context.Context, api *kube.Client, pod corev1.Pod, container string, lines int) string {
	options := kube.LogOptions{Container: container, Lines: lines}
	if text := readLog(ctx, api, pod, options); text != "" {
		return text
	}
	options.Previous = true
	return readLog(ctx, api, pod, options)
}

// readLog returns a short part of a container's log, or nothing if the log cannot be read at once.
func readLog(ctx context.Context, api *kube.Client, pod corev1.Pod, options kube.LogOptions) string {
	ctx, cancel := kube.ForKubelet(ctx)
	defer cancel()
	stream, err := api.Logs(ctx, pod, options)
	if err != nil {
		return ""
	}
	defer stream.Close()
	text, _ := io.ReadAll(io.LimitReader(stream, 64<<10)) // Whatever came is worth showing.
	if strings.HasPrefix(string(text), kube.LogIsGone) {
		return ""
	}
	return strings.TrimSpace(string(text))
}
