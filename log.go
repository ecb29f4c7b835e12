package devload

import (
	"fmt"
	"io"
	"sync"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/event"
)

// logger writes a session's warnings and its builders' output to Options.Log.
type logger struct {
	session.Silent
	warned sync.Map // Its keys are the standing warnings that were written.

	mu sync.Mutex
	to io.Writer
}

// Write never fails, since a broken log is no reason to fail a build.
func (l *logger) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.to.Write(p)
	return len(p), nil
}

func (l *logger) OnBuildStart(string) session.BuildLog { return session.PlainLog{Writer: l} }

func (l *logger) OnNote(message string) { fmt.Fprintln(l, message) }

func (l *logger) OnPodNews(pod, news string) { l.OnNote("pod " + pod + ": " + news) }

func (l *logger) OnEvent(e event.Event) {
	switch {
	case e.Kind == event.Warning && e.Once:
		l.OnStandingWarning(e.Text)
	case e.Kind == event.Warning:
		l.OnNote("warning: " + e.Text)
	case e.Kind == event.Note, e.Kind == event.Waiting && e.Text != "":
		l.OnNote(e.Text)
	}
}

func (l *logger) OnStandingWarning(message string) {
	if _, written := l.warned.LoadOrStore(message, true); !written {
		l.OnNote("warning: " + message)
	}
}
