package kube

import (
	"context"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/notice"
)

// kubeletTimeout bounds what goes through the API server to a kubelet, which may be down.
// Those requests are muted, since a notice would blame the API server.
const kubeletTimeout = 3 * time.Second

// ImageGCThreshold is the disk use, in percent, at which a node's kubelet starts to remove images.
func (c *Client) ImageGCThreshold(ctx context.Context, node string) (int, error) {
	settings, err := c.kubeletSettings(ctx, node)
	return settings.ImageGCHighThresholdPercent, err
}

// LastEvent returns the latest of a pod's events that starts with the prefix, or nothing.
func (c *Client) LastEvent(ctx context.Context, pod corev1.Pod, prefix string) string {
	aboutPod := Selector{Fields: "involvedObject.uid=" + string(pod.UID)}
	events, _ := Resource[corev1.Event]{coreGroup, "events"}.List(ctx, c, pod.Namespace, aboutPod)
	var latest corev1.Event
	for _, event := range events {
		if strings.HasPrefix(event.Message, prefix) && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	return latest.Message
}

// LastLines returns the end of what a container printed in this run, or else in the one before.
func (c *Client) LastLines(ctx context.Context, pod corev1.Pod, container string, lines int) string {
	ctx, cancel := context.WithTimeout(notice.Mute(ctx), kubeletTimeout)
	defer cancel()
	for _, previous := range []bool{false, true} {
		stream, err := c.Logs(ctx, pod, LogOptions{Container: container, Lines: lines, Previous: previous})
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(io.LimitReader(stream, 64<<10)) // Whatever came is worth showing.
		_ = stream.Close()
		if len(text) > 0 {
			return strings.TrimSpace(string(text))
		}
	}
	return ""
}
