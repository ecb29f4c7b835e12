package loaders

import "time"

// Event is news of a load in progress.
type Event struct {
	Kind EventKind
	Node string // Empty for what concerns all nodes.

	Sent, Total int64         // For Progress: bytes of layers.
	Text        string        // For Step, its name; for Warning and Note, the message.
	Took        time.Duration // For Step.
}

// EventKind says which fields of an Event are set. More kinds may be added.
type EventKind int

// The kinds of event.
const (
	Progress EventKind = iota + 1
	Step               // A step of the load has ended.
	Warning
	Prompt // sudo or ssh may now ask on the terminal, until the node's next Step.
	Note   // Why a route, program or socket was passed over, or a step waits or is repeated.
)

func (l *Loader) emit(event Event) {
	if l.options.OnEvent != nil {
		l.emitting.Lock()
		defer l.emitting.Unlock()
		l.options.OnEvent(event)
	}
}

// step returns the function that reports the step's end.
func (l *Loader) step(node, name string) (end func()) {
	start := time.Now()
	return func() { l.emit(Event{Kind: Step, Node: node, Text: name, Took: time.Since(start)}) }
}
