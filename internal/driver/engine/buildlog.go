package engine

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	controlapi "github.com/moby/buildkit/api/services/control"
)

// buildLog prints BuildKit's status messages in the form of `docker build --progress=plain`.
type buildLog struct {
	out   io.Writer
	steps map[string]*buildStep
}

type buildStep struct {
	number  int
	outcome string
}

func newBuildLog(out io.Writer) *buildLog {
	return &buildLog{out: out, steps: map[string]*buildStep{}}
}

// print skips a message that it cannot read, since the log is no reason to fail a build.
func (l *buildLog) print(message json.RawMessage) {
	var encoded []byte
	if err := json.Unmarshal(message, &encoded); err != nil {
		return
	}
	var update controlapi.StatusResponse
	if err := update.UnmarshalVT(encoded); err != nil {
		return
	}
	for _, vertex := range update.GetVertexes() {
		if l.steps[vertex.GetDigest()] == nil && vertex.GetStarted() != nil {
			l.steps[vertex.GetDigest()] = &buildStep{number: len(l.steps) + 1}
			l.line(vertex.GetDigest(), vertex.GetName())
		}
	}
	for _, output := range update.GetLogs() {
		for line := range strings.Lines(string(output.GetMsg())) {
			l.line(output.GetVertex(), strings.TrimRight(line, "\r\n"))
		}
	}
	for _, vertex := range update.GetVertexes() {
		step := l.steps[vertex.GetDigest()]
		if step != nil && step.outcome == "" && vertex.GetCompleted() != nil {
			step.outcome = outcomeOf(vertex)
			l.line(vertex.GetDigest(), step.outcome)
		}
	}
}

func (l *buildLog) line(vertex, text string) {
	if step := l.steps[vertex]; step != nil {
		_, _ = fmt.Fprintf(l.out, "#%d %s\n", step.number, text)
	}
}

func outcomeOf(vertex *controlapi.Vertex) string {
	switch {
	case vertex.GetError() != "":
		return "ERROR: " + vertex.GetError()
	case vertex.GetCached():
		return "CACHED"
	}
	took := vertex.GetCompleted().AsTime().Sub(vertex.GetStarted().AsTime())
	return fmt.Sprintf("DONE %.1fs", took.Seconds())
}
