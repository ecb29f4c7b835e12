package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/buildlog"
	"github.com/devload/devload/pkg/event"
)

// devLine is one line of `dev -o json`. docs/ci.md lists the fields of each event.
type devLine struct {
	Event   string `json:"event"`
	Time    string `json:"time"`
	Image   string `json:"image,omitempty"`
	Command string `json:"command,omitempty"` // It stands in place of Image for deploy and hooks.

	State      event.State      `json:"state,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	Ports      []string         `json:"ports,omitempty"`
	Ref        string           `json:"ref,omitempty"`
	BytesSent  *int64           `json:"bytesSent,omitempty"`
	Files      *int             `json:"files,omitempty"`
	Containers *int             `json:"containers,omitempty"`
	Seconds    *float64         `json:"seconds,omitempty"`
	Rollout    []event.Workload `json:"rollout,omitempty"`
	Node       string           `json:"node,omitempty"`
	Pod        string           `json:"pod,omitempty"`
	Container  string           `json:"container,omitempty"`
	Text       *string          `json:"text,omitempty"`
	Error      string           `json:"error,omitempty"`
	ErrorCode  problem.Code     `json:"errorCode,omitempty"`
}

// timeLayout is RFC 3339 with milliseconds, in a fixed width so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000Z07:00"

func (c *console) printsEvents() bool { return c.isDev && c.flags.output == outputJSON }

// showAsJSON prints the events that a script can use. Calls must not overlap.
func (c *console) showAsJSON(e event.Event) {
	line := devLine{Event: string(e.Kind), Image: e.Image}
	switch e.Kind {
	case event.Status:
		line.State, line.Reason, line.Ports = e.State, cmp.Or(buildlog.Gist(e.Err), e.Text), e.Ports
	case event.Built:
		line.Ref, line.Seconds = e.Ref, inSeconds(e.Duration)
	case event.Loaded:
		line.Ref, line.BytesSent, line.Seconds = e.Ref, &e.Sent, inSeconds(e.Duration)
	case event.Synced:
		line.Files, line.Containers, line.Seconds = &e.Files, &e.Containers, inSeconds(e.Duration)
	case event.Deployed:
		line.Image, line.Seconds = event.Deploy, inSeconds(e.Duration)
	case event.Ready:
		line.Ref, line.Rollout, line.Ports = e.Ref, []event.Workload{*e.Workload}, e.Ports
	case event.RoundEnded:
		line = describeRound(e)
		if line.Event == string(event.Failed) && errors.Is(e.Err, c.lastFailures[e.Image]) {
			return
		}
	case event.Failed:
		c.lastFailures[e.Image] = e.Err
		line.setError(e.Err)
	case event.Log, event.PodNews:
		line.Pod, line.Container, _ = strings.Cut(e.Pod, "/")
		line.Text = &e.Text
	default:
		line.Event, line.Image, line.Node, line.Text = c.messageKind(e), wholeName(e.Image), e.Node, &e.Text
	}
	if line.Event != "" {
		c.writeEvent(line)
	}
}

// messageKind is the name of an event that has only a text. It is empty for one that is not printed.
func (c *console) messageKind(e event.Event) string {
	switch {
	case e.Kind == event.Waiting && c.isNewDelay(e.Text):
		return string(event.Note)
	case (e.Kind == event.Note || e.Kind == event.Warning) && c.isNewMessage(e.Text, e.Once),
		c.flags.verbose && (e.Kind == event.Detail || e.Kind == event.BuildOutput):
		return string(e.Kind)
	}
	return ""
}

// describeRound names the event after the way that the round ended.
func describeRound(e event.Event) devLine {
	line := devLine{
		Event: string(e.State), Image: e.Image, Ref: e.Ref,
		Seconds: inSeconds(e.Duration), Rollout: e.Round.Workloads, Ports: e.Ports,
	}
	if e.State == event.StateQueued {
		line.Event = outdated
	}
	if e.State == event.StateFailed {
		line.setError(e.Err)
	} else if e.Err != nil {
		line.Reason = e.Err.Error()
	}
	return line
}

func (l *devLine) setError(err error) {
	l.Event, l.Error, l.ErrorCode = string(event.Failed), err.Error(), problem.CodeOf(err)
}

func inSeconds(took time.Duration) *float64 { return new(float64(took.Milliseconds()) / 1000) }

func (c *console) writeEvent(line devLine) {
	line.Time = time.Now().UTC().Format(timeLayout)
	if isCommand(line.Image) {
		line.Command, line.Image = line.Image, ""
	}
	data, _ := json.Marshal(line) // It holds nothing that can fail.
	c.write(escapeControls(string(data)) + "\n")
}
