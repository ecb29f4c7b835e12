package event

import (
	"bytes"
	"context"
)

// longestLine bounds what is held back of a builder that writes no newline.
const longestLine = 64 << 10

// StartBuild emits BuildStarted. It returns the writer for the builder's output, whose End the caller must call.
func StartBuild(ctx context.Context, image string) *BuildWriter {
	w := &BuildWriter{emit: func(e Event) {
		e.Image = image
		Emit(ctx, e)
	}}
	w.emit(Event{Kind: BuildStarted})
	return w
}

// BuildWriter emits each line that is written to it as BuildOutput. Its calls must not overlap.
type BuildWriter struct {
	emit    func(Event)
	partial []byte
}

// Write never fails.
func (w *BuildWriter) Write(p []byte) (int, error) {
	w.partial = append(w.partial, p...)
	for {
		line, rest, isWhole := bytes.Cut(w.partial, []byte("\n"))
		if !isWhole && len(line) < longestLine {
			return len(p), nil
		}
		w.partial = rest
		w.emit(Event{Kind: BuildOutput, Text: string(line)})
	}
}

// Flush emits a last line that has no newline.
func (w *BuildWriter) Flush() {
	if len(w.partial) > 0 {
		w.emit(Event{Kind: BuildOutput, Text: string(w.partial)})
		w.partial = nil
	}
}

// End flushes, and then emits BuildEnded with the builder's failure.
// Pass nil for a build that was cancelled, since its output explains nothing.
func (w *BuildWriter) End(failure error) {
	w.Flush()
	w.emit(Event{Kind: BuildEnded, Err: failure})
}
