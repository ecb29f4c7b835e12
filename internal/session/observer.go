package session

import (
	"context"
	"errors"

	"github.com/devload/devload/pkg/event"
)

// Relay turns the calls of code that has no context into events.
type Relay struct{ Context context.Context }

func (r Relay) OnStandingWarning(message string) { event.WarnOncef(r.Context, "%s", message) }
func (r Relay) OnNote(message string)            { event.Notef(r.Context, "%s", message) }
func (r Relay) OnDetail(message string)          { event.Detailf(r.Context, "%s", message) }
func (r Relay) OnBuildStart(name string) BuildLog {
	return &buildLog{event.StartBuild(r.Context, name)}
}

type BuildLog = *buildLog

type buildLog struct{ *event.BuildWriter }

func (l *buildLog) Succeeded() { l.End(nil) }
func (l *buildLog) Failed()    { l.End(errors.New("the build has failed")) }

func (s *Session) warn(format string, args ...any) { event.Warnf(s.observer.Context, format, args...) }
