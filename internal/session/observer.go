package session

import (
	"fmt"
	"io"
	"time"

	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
)

// Observer is told what a session does. Calls may overlap.
type Observer interface {
	// OnEvent gets steps, progress and warnings.
	OnEvent(e event.Event)
	// OnStandingWarning gets a warning that every image and every round may repeat. Showing it once is enough.
	OnStandingWarning(message string)
	// OnNote gets news that is no warning, and OnDetail what only helps to find a fault.
	OnNote(message string)
	OnDetail(message string)
	// OnPodNews gets why a pod that is awaited is not ready.
	OnPodNews(pod, news string)
	// OnWait announces a task that shows no progress. The session calls done when it has ended.
	OnWait(task string) (done func())
	// OnBuildStart returns where the builder's output for one image goes.
	OnBuildStart(name string) BuildLog
	// OnPassedOver gets the named images that will not be loaded.
	OnPassedOver(images []PassedOver)
	// OnResult is called when building and loading have ended, even in failure, and before any rollout.
	OnResult(result Result)
	// OnRollout is called when the rollout that follows a load has ended.
	OnRollout(results []rollout.Result)
}

// BuildLog takes one builder's output. A build that is cancelled gets neither call.
type BuildLog interface {
	io.Writer
	Succeeded()
	Failed()
}

// Silent is an Observer that ignores everything. Embed it to observe only some things.
type Silent struct{}

// OnEvent does nothing.
func (Silent) OnEvent(event.Event) {}

// OnStandingWarning does nothing.
func (Silent) OnStandingWarning(string) {}

// OnNote does nothing.
func (Silent) OnNote(string) {}

// OnDetail does nothing.
func (Silent) OnDetail(string) {}

// OnPodNews does nothing.
func (Silent) OnPodNews(_, _ string) {}

// OnWait does nothing.
func (Silent) OnWait(string) (done func()) { return func() {} }

// OnBuildStart drops the builder's output.
func (Silent) OnBuildStart(string) BuildLog { return PlainLog{io.Discard} }

// OnPassedOver does nothing.
func (Silent) OnPassedOver([]PassedOver) {}

// OnResult does nothing.
func (Silent) OnResult(Result) {}

// OnRollout does nothing.
func (Silent) OnRollout([]rollout.Result) {}

// PlainLog is a BuildLog that passes the output on as it comes.
type PlainLog struct{ io.Writer }

// Succeeded does nothing.
func (PlainLog) Succeeded() {}

// Failed does nothing.
func (PlainLog) Failed() {}

func (s *Session) warn(format string, args ...any) {
	s.observer.OnEvent(event.Event{Kind: event.Warning, Text: fmt.Sprintf(format, args...)})
}

// startStep returns the function that reports how long the step took.
func (s *Session) startStep(name string) (end func()) {
	start := time.Now()
	return func() { s.observer.OnEvent(event.Event{Kind: event.Step, Text: name, Duration: time.Since(start)}) }
}
