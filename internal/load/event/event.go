// Package event carries the news of a load in progress to its caller.
package event

import (
	"fmt"
	"sync"
	"time"
)

// Event is news of a load in progress.
type Event struct {
	Kind Kind
	Node string // Empty for what concerns all nodes.

	Sent, Total int64         // For Progress: bytes of layers.
	Text        string        // For Step, its name; for Warning and Note, the message.
	Took        time.Duration // For Step.
}

// Kind says which fields of an Event are set. pkg/loaders publishes the values, so they never change.
type Kind int

// The kinds of event.
const (
	Progress Kind = iota + 1
	Step          // A step of the load has ended.
	Warning
	Prompt // sudo or ssh may now ask on the terminal, until the node's next Step.
	Note   // Why a route, driver or socket was taken or passed over, or a step waits or is repeated.
)

// Emitter hands events to a listener, one at a time.
type Emitter struct {
	mu       sync.Mutex
	listener func(Event)
}

// NewEmitter returns an Emitter that drops its events if the listener is nil.
func NewEmitter(listener func(Event)) *Emitter { return &Emitter{listener: listener} }

// Emit may be called from any goroutine.
func (e *Emitter) Emit(news Event) {
	if e.listener == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listener(news)
}

// Warn emits a Warning.
func (e *Emitter) Warn(format string, args ...any) {
	e.Emit(Event{Kind: Warning, Text: fmt.Sprintf(format, args...)})
}

// Note emits a Note. An empty node means all.
func (e *Emitter) Note(node, format string, args ...any) {
	e.Emit(Event{Kind: Note, Node: node, Text: fmt.Sprintf(format, args...)})
}

// Step starts the clock for a step, and returns the function that emits its end.
func (e *Emitter) Step(node, name string) (end func()) {
	start := time.Now()
	return func() { e.Emit(Event{Kind: Step, Node: node, Text: name, Took: time.Since(start)}) }
}
