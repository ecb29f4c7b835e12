package follow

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

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
)

const (
	backlog     = 100      // How many lines are shown of a container that is older than the loop.
	longestLine = 64 << 10 // A longer line is shown in pieces.
	// The pause before a log is opened again doubles while that fails.
	reopenPause, longestReopenPause = 500 * time.Millisecond, 8 * time.Second
)

// containerLog shows each line of one container once, across its restarts and across broken connections.
type containerLog struct {
	api       func() *kube.Client
	pod       *shownPod
	container string
	backlog   int // Zero means from the first line.

	drained     string    // The ID of the last run whose log has been read to its end.
	lastShown   time.Time // The node's own time of the latest line.
	shownAtOnce int       // How many lines have had that very time.
}

// follow returns when ctx ends, or the user may not read the log.
func (l *containerLog) follow(ctx context.Context) {
	// A server that fails in the background is not news; the next round says so if it matters.
	muted := event.Drop(ctx, event.Waiting)
	for pause := reopenPause; ; {
		pod, changed := l.pod.latest()
		status := kube.StatusOf(pod, l.container)
		var again <-chan time.Time
		if status.ContainerID != "" && status.ContainerID != l.drained {
			err := l.readRuns(muted, pod, status)
			if apierrors.IsForbidden(err) {
				text := fmt.Sprintf("Cannot follow the log of %s: %s", l.source(pod), err)
				event.Emit(ctx, event.Event{Kind: event.Waiting, Text: text})
				return
			}
			if err == nil {
				pause = reopenPause
			}
			again, pause = time.After(pause), min(2*pause, longestReopenPause)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// earlierRun is the ID of the run before the one whose log the server gives by default, or empty.
func earlierRun(status corev1.ContainerStatus) string {
	last := status.LastTerminationState.Terminated
	if last == nil || last.ContainerID == status.ContainerID {
		return ""
	}
	return last.ContainerID
}

// readRuns first finishes the run before, which may have ended before its log was opened.
func (l *containerLog) readRuns(ctx context.Context, pod corev1.Pod, status corev1.ContainerStatus) error {
	options := kube.LogOptions{Container: l.container, Lines: l.backlog, Timestamps: true}
	if earlier := earlierRun(status); earlier != "" && earlier != l.drained {
		options.Previous = true
		// The server says "bad request" of a run that the kubelet has removed.
		if err := l.read(ctx, pod, options); err != nil && !apierrors.IsBadRequest(err) {
			return err
		}
		l.drained = earlier
	}
	options.Previous, options.Follow = false, true
	err := l.read(ctx, pod, options)
	if err == nil && status.State.Running == nil {
		l.drained = status.ContainerID
	}
	return err
}

func (l *containerLog) source(pod corev1.Pod) string {
	if len(pod.Spec.Containers) == 1 && pod.Spec.Containers[0].Name == l.container {
		return pod.Name
	}
	return pod.Name + "/" + l.container
}

// read shows the lines after the last one shown, until the stream ends.
func (l *containerLog) read(ctx context.Context, pod corev1.Pod, options kube.LogOptions) error {
	options.Since = l.lastShown
	stream, err := l.api().Logs(ctx, pod, options)
	if err != nil {
		return err
	}
	defer stream.Close()
	lines := bufio.NewReaderSize(stream, longestLine)
	// The server goes back to a whole second, so the stream may begin with lines that were shown.
	repeats := repeats{until: l.lastShown, atOnce: l.shownAtOnce}
	for atLineStart, isNew := true, true; ; {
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
			// A line with no time is the kubelet's own complaint, as of a container that it has removed.
			isNew = !written.IsZero() && !repeats.covers(written)
			if isNew {
				l.advance(written)
			}
		}
		if isNew {
			event.Emit(ctx, event.Event{Kind: event.Log, Pod: l.source(pod), Text: text})
		}
		atLineStart = !goesOn
	}
}

func (l *containerLog) advance(written time.Time) {
	if written.After(l.lastShown) {
		l.lastShown, l.shownAtOnce = written, 0
	}
	if written.Equal(l.lastShown) {
		l.shownAtOnce++
	}
}

// repeats recognises the lines at the start of a stream that an earlier stream has shown.
type repeats struct {
	until  time.Time
	atOnce int // How many lines of that very time were shown. A coarse clock gives many lines one time.
	isOver bool
}

func (r *repeats) covers(written time.Time) bool {
	if written.Equal(r.until) {
		r.atOnce--
	}
	r.isOver = r.isOver || written.After(r.until) || r.atOnce < 0
	return !r.isOver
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
