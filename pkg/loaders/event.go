package loaders

import (
	"time"

	"github.com/devload/devload/internal/load/event"
)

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
	Progress = EventKind(event.Progress)
	Step     = EventKind(event.Step) // A step of the load has ended.
	Warning  = EventKind(event.Warning)
	Prompt   = EventKind(event.Prompt) // sudo or ssh may now ask on the terminal, until the node's next Step.
	Note     = EventKind(event.Note)   // Why a route or driver was taken or passed over, or why a step waits.
)

func (o Options) emit(news event.Event) {
	if o.OnEvent == nil {
		return
	}
	o.OnEvent(Event{
		Kind:  EventKind(news.Kind),
		Node:  news.Node,
		Sent:  news.Sent,
		Total: news.Total,
		Text:  news.Text,
		Took:  news.Took,
	})
}
