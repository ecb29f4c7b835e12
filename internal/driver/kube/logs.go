package kube

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LogIsGone starts the message that the kubelet sends in place of the log of a container that it has removed.
const LogIsGone = "unable to retrieve container logs for "

// LogOptions choose what of a container's log to read.
type LogOptions struct {
	Container string
	Lines     int // The log begins with this many past lines. Zero means all.
	// Since, if set, takes the place of Lines. The server rounds it down to a second.
	Since            time.Time
	Follow, Previous bool
	Timestamps       bool // Each line begins with its time in RFC 3339, and a space.
}

// Logs streams a container's output.
func (c *Client) Logs(ctx context.Context, pod corev1.Pod, options LogOptions) (io.ReadCloser, error) {
	request := Pods.object(c, http.MethodGet, pod.Namespace, pod.Name).SubResource("log").
		Param("container", options.Container).
		Param("follow", strconv.FormatBool(options.Follow)).
		Param("previous", strconv.FormatBool(options.Previous)).
		Param("timestamps", strconv.FormatBool(options.Timestamps))
	switch {
	case !options.Since.IsZero():
		request.Param("sinceTime", options.Since.UTC().Format(time.RFC3339))
	case options.Lines > 0:
		request.Param("tailLines", strconv.Itoa(options.Lines))
	}
	return stream(ctx, request)
}
