package kube

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/pkg/event"
)

// kubeletTimeout bounds what goes through the API server to a kubelet, which may be down.
// Those requests are muted, since a notice would blame the API server.
const kubeletTimeout = 3 * time.Second

// ImageGCThreshold is the disk use, in percent, at which a node's kubelet starts to remove images.
func (c *Client) ImageGCThreshold(ctx context.Context, node string) (int, error) {
	settings, err := c.kubeletSettings(ctx, node)
	return settings.ImageGCHighThresholdPercent, err
}

// EventsOf lists a pod's events, oldest first, or none if they cannot be read.
func (c *Client) EventsOf(ctx context.Context, pod corev1.Pod) []corev1.Event {
	aboutPod := Selector{Fields: "involvedObject.uid=" + string(pod.UID)}
	events, _ := Resource[corev1.Event]{coreGroup, "events"}.List(ctx, c, pod.Namespace, aboutPod)
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return events
}

// LastEvent returns the latest of a pod's events that starts with the prefix, or nothing.
func (c *Client) LastEvent(ctx context.Context, pod corev1.Pod, prefix string) string {
	for _, event := range slices.Backward(c.EventsOf(ctx, pod)) {
		if strings.HasPrefix(event.Message, prefix) {
			return event.Message
		}
	}
	return ""
}

// LastLines returns the end of what a container printed in this run, or else in the one before.
func (c *Client) LastLines(ctx context.Context, pod corev1.Pod, container string, lines int) string {
	options := LogOptions{Container: container, Lines: lines}
	if text := c.LogText(ctx, pod, options); text != "" {
		return text
	}
	options.Previous = true
	return c.LogText(ctx, pod, options)
}

// LogText returns a short part of a container's log, or nothing if that cannot be read at once.
func (c *Client) LogText(ctx context.Context, pod corev1.Pod, options LogOptions) string {
	ctx, cancel := context.WithTimeout(event.Drop(ctx, event.Waiting), kubeletTimeout)
	defer cancel()
	stream, err := c.Logs(ctx, pod, options)
	if err != nil {
		return ""
	}
	defer stream.Close()
	text, _ := io.ReadAll(io.LimitReader(stream, 64<<10)) // Whatever came is worth showing.
	if strings.HasPrefix(string(text), LogIsGone) {
		return ""
	}
	return strings.TrimSpace(string(text))
}
