// Package event carries progress, notes, warnings and results from devload's work to whoever shows them.
//
// Listeners travel in the context, as those of net/http/httptrace do. So a client deep in a call can report
// a delay, and the packages between it and the command need no callbacks of their own.
package event

import "time"

// Event is one piece of news. Its Kind says which other fields are set.
type Event struct {
	Kind Kind
	Node string // It is empty if the event is not about one node.
	Text string

	// Once marks a warning that every image and every round may repeat. Showing it once is enough.
	Once        bool
	Sent, Total int64
	Duration    time.Duration
}

// Kind says what an Event is about. More kinds may be added.
type Kind string

// The kinds of message. Text is the message.
const (
	Warning Kind = "warning"
	Note    Kind = "note"   // The user should hear of it, but nothing is wrong.
	Detail  Kind = "detail" // It helps only to find a fault, so the command shows it under -v.
	// Waiting says why the work is slow. If Duration is set, the work now pauses that long for a server,
	// which is not a stall. Text is empty for a pause that the user need not hear of.
	Waiting Kind = "waiting"
)

// The kinds of progress.
const (
	Progress Kind = "progress" // Sent of Total bytes of layers have reached Node.
	Step     Kind = "step"     // The step that Text names has ended, after Duration.
	Prompt   Kind = "prompt"   // sudo or ssh may now ask on the terminal, until Node's next Step.
)
