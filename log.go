package devload

import (
	"fmt"
	"io"

	"github.com/devload/devload/pkg/event"
)

// logTo returns the listener that writes messages and builders' output to Options.Log.
// It ignores errors, since a broken log is no reason to fail a build.
func logTo(log io.Writer) func(event.Event) {
	warned := map[string]bool{}
	return func(e event.Event) {
		switch {
		case e.Kind == event.Warning && (!e.Once || !warned[e.Text]):
			warned[e.Text] = true
			fmt.Fprintln(log, "warning:", e.Text)
		case e.Kind == event.Note, e.Kind == event.BuildOutput, e.Kind == event.Waiting && e.Text != "":
			fmt.Fprintln(log, e.Text)
		case e.Kind == event.PodNews:
			fmt.Fprintf(log, "pod %s: %s\n", e.Pod, e.Text)
		}
	}
}
