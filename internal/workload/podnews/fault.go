package podnews

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
)

// quotedLines is how much of a container's log follows a message.
const quotedLines = 20

// QuoteLog returns the end of a container's log, to follow a message. It is empty if there is none.
func QuoteLog(ctx context.Context, api *kube.Client, pod corev1.Pod, container string) string {
	text := LastLines(ctx, api, pod, container, quotedLines)
	if text == "" {
		return ""
	}
	return strings.ReplaceAll("\n"+text, "\n", "\n| ")
}

type containerError struct {
	error
	pod       corev1.Pod
	container string
}

func (e containerError) Unwrap() error { return e.error }

// InContainer marks a failure that the container's log may explain.
func InContainer(err error, pod corev1.Pod, container string) error {
	return containerError{err, pod, container}
}

// WithLog adds the end of the log to a failure that InContainer has marked, for a reader who has not seen it.
func WithLog(ctx context.Context, api *kube.Client, err error) error {
	marked, isMarked := errors.AsType[containerError](err)
	if !isMarked {
		return err
	}
	return fmt.Errorf("%w%s", err, QuoteLog(ctx, api, marked.pod, marked.container))
}
