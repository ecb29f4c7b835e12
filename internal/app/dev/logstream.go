package dev

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/notice"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
)

const (
	backlog     = 100      // How many lines of a pod's past are shown.
	longestLine = 64 << 10 // A longer line is shown in pieces.
	reopenPause = 500 * time.Millisecond
)

var errPodGone = errors.New("the pod has gone")

// containerLog shows each line of one container once, across its restarts and across broken connections.
type containerLog struct {
	api       *kube.Client
	pod       corev1.Pod
	container string
	onLine    func(source, line string)

	lastShown time.Time // The node's own time of the latest line.
	restarts  int32     // The container's count when its log was last opened.
	cutShort  bool      // The last reading failed, so there may be more even if the container has ended.
}

// follow returns when ctx ends, the pod has gone, or the user may not read it.
func (l *containerLog) follow(ctx context.Context) {
	// A server that fails in the background is not news; the next round says so if it matters.
	muted := notice.Mute(ctx)
	for {
		err := l.read(muted)
		if !apierrors.IsForbidden(err) {
			// The server says "bad request" of a container that has not started, which has no log to miss.
			l.cutShort = err != nil && !apierrors.IsBadRequest(err)
			err = l.awaitMore(muted)
		}
		if apierrors.IsForbidden(err) {
			notice.Send(ctx, notice.Notice{Text: fmt.Sprintf("Cannot follow the log of %s: %s", l.source(), err)})
			return
		}
		if ctx.Err() != nil || errors.Is(err, errPodGone) {
			return
		}
	}
}

// awaitMore returns nil once the container may have lines that were not shown.
func (l *containerLog) awaitMore(ctx context.Context) error {
	if err := sleep.For(ctx, reopenPause); err != nil {
		return err
	}
	wait := kube.Wait{On: []kube.Subject{kube.Pods.Named(l.pod.Namespace, l.pod.Name)}}
	return l.api.Until(ctx, wait, func() (bool, error) {
		pod, err := kube.Pods.Get(ctx, l.api, l.pod.Namespace, l.pod.Name)
		if apierrors.IsNotFound(err) || err == nil && pod.UID != l.pod.UID {
			return false, errPodGone
		}
		if err != nil {
			return false, err
		}
		l.pod = pod
		status := l.status()
		return l.cutShort || status.State.Running != nil || status.RestartCount > l.restarts, nil
	})
}

func (l *containerLog) status() corev1.ContainerStatus {
	for _, status := range l.pod.Status.ContainerStatuses {
		if status.Name == l.container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func (l *containerLog) source() string {
	if len(l.pod.Spec.Containers) > 1 {
		return l.pod.Name + "/" + l.container
	}
	return l.pod.Name
}

// read shows the lines after the last one shown, until the stream ends.
func (l *containerLog) read(ctx context.Context) error {
	l.restarts = l.status().RestartCount
	options := kube.LogOptions{
		Container: l.container, Lines: backlog, Since: l.lastShown, Follow: true, Timestamps: true,
	}
	stream, err := l.api.Logs(ctx, l.pod, options)
	if err != nil {
		return err
	}
	defer stream.Close()
	lines := bufio.NewReaderSize(stream, longestLine)
	// The server goes back to a whole second, so the stream may begin with lines that were shown.
	repeating := !l.lastShown.IsZero()
	for atLineStart := true; ; {
		piece, err := lines.ReadSlice('\n')
		goesOn := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case errors.Is(err, io.EOF) && len(piece) == 0:
			return nil
		case err != nil && !goesOn && !errors.Is(err, io.EOF):
			return err // The next reading has the half line whole.
		}
		text := strings.TrimRight(string(piece), "\r\n")
		if atLineStart {
			var written time.Time
			written, text = cutTimestamp(text)
			repeating = repeating && !written.After(l.lastShown)
			if written.After(l.lastShown) {
				l.lastShown = written
			}
		}
		if !repeating {
			l.onLine(l.source(), text)
		}
		atLineStart = !goesOn
	}
}

// cutTimestamp returns the zero time and the whole line if that begins with no time.
func cutTimestamp(line string) (written time.Time, text string) {
	stamp, text, _ := strings.Cut(line, " ")
	written, err := time.Parse(time.RFC3339Nano, stamp)
	if err != nil {
		return time.Time{}, line
	}
	return written, text
}
