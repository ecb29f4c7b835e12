package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/devload/devload/pkg/event"
)

// byUrgency orders the states for a window that cannot show every row.
var byUrgency = []event.State{
	event.StateFailed, event.StateBuilding, event.StateLoading, event.StateStarting,
	event.StateQueued, event.StateReady, event.StateIdle,
}

const (
	stateWidth = len(event.StateBuilding)
	// leastLines are a row, the count of the others and the keys. They may take more than half of a low window.
	leastLines = 3
)

// lines draws the board in half of the window, and leaves the rest to the logs.
func (b *board) lines(width, height int) (lines []string, hasClock bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	room := min(height, max(leastLines, (height+1)/2))
	if len(b.rows) == 0 || room < 1 {
		return nil, false
	}
	showsKeys := b.hasKeys && room >= leastLines
	if showsKeys {
		room--
	}
	shown, hidden := b.fit(room)
	labelWidth := b.labelWidth(max(width/3, 4))
	for _, r := range shown {
		lines = append(lines, b.describe(r, labelWidth))
		hasClock = hasClock || r.isBusy()
	}
	if len(hidden) > 0 && len(lines) < room {
		lines = append(lines, "  "+countStates(hidden))
	}
	if showsKeys {
		lines = append(lines, b.palette.paint(faint, b.describeKeys(width, labelWidth)))
	}
	return lines, hasClock
}

// fit keeps the chosen row and those that need attention most, in the project's order, and a line to count the rest.
func (b *board) fit(room int) (shown, hidden []*row) {
	if len(b.rows) <= room {
		return b.rows, nil
	}
	rank := func(r *row) int {
		if b.hasKeys && r == b.chosen && room > 1 {
			return -1
		}
		return slices.Index(byUrgency, r.state)
	}
	ranked := slices.SortedStableFunc(slices.Values(b.rows), func(one, other *row) int {
		return cmp.Compare(rank(one), rank(other))
	})
	hidden = ranked[max(1, room-1):]
	return slices.DeleteFunc(slices.Clone(b.rows), func(r *row) bool { return slices.Contains(hidden, r) }), hidden
}

func countStates(rows []*row) string {
	states := map[event.State]int{}
	var muted int
	for _, r := range rows {
		states[r.state]++
		if r.isMuted {
			muted++
		}
	}
	var counts []string
	for _, state := range byUrgency {
		if states[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", states[state], state))
		}
	}
	text := fmt.Sprintf("%d more: %s", len(rows), strings.Join(counts, ", "))
	if muted > 0 {
		text += fmt.Sprintf("; %d muted", muted)
	}
	return text
}

func (b *board) labelWidth(most int) (width int) {
	for _, r := range b.rows {
		width = max(width, ansi.StringWidth(r.label))
	}
	return min(width, most)
}

// shorten keeps the end of a name, where the names of one project differ.
func shorten(name string, width int) string {
	if excess := ansi.StringWidth(name) - width; excess > 0 {
		return ansi.TruncateLeft(name, excess+1, "…")
	}
	return name
}

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

func (r *row) isBusy() bool {
	return r.state == event.StateBuilding || r.state == event.StateLoading || r.state == event.StateStarting
}

func (b *board) describe(r *row, labelWidth int) string {
	mark := "  "
	if b.hasKeys && r == b.chosen {
		mark = "> "
	}
	state, colour := string(r.state), faint
	switch {
	case r.state == event.StateFailed:
		colour = boldRed
	case r.state == event.StateReady:
		colour = green
	case r.isBusy():
		colour = yellow
	}
	if isCommand(r.image) && r.isBusy() {
		state = "running"
	}
	parts := []string{
		mark + b.palette.paint(r.colour, pad(shorten(r.label, labelWidth), labelWidth)),
		b.palette.paint(colour, pad(state, stateWidth)),
	}
	if r.isMuted {
		parts = append(parts, "(muted)")
	}
	if r.isBusy() {
		parts = append(parts, fmt.Sprintf("%3s", time.Since(r.since).Truncate(time.Second)))
	}
	return strings.Join(append(parts, oneLine(r.detail())), "  ")
}

func (r *row) detail() string {
	text, _, _ := strings.Cut(r.text, "\n")
	if isCommand(r.image) && r.isBusy() {
		return r.steps.Current()
	}
	switch r.state {
	case event.StateBuilding:
		return cmp.Or(r.steps.Current(), text)
	case event.StateLoading:
		var sent, total int64
		for _, each := range r.transfers {
			sent, total = sent+each.Sent, total+each.Total
		}
		if total > 0 {
			return describeTransfer(sent, total)
		}
	case event.StateFailed:
		return text
	default:
	}
	return strings.Join(append(slices.Clone(r.ports), text), " ")
}

// describeKeys returns the fullest wording that fits.
func (b *board) describeKeys(width, labelWidth int) string {
	label := shorten(b.chosen.label, labelWidth)
	rebuild, mute := "rebuild", "mute"
	if b.chosen.isMuted {
		mute = "unmute"
	}
	forChosen := fmt.Sprintf("r %s %s  m %s %[2]s", rebuild, label, mute)
	if isCommand(b.chosen.image) {
		rebuild = "run"
		forChosen = "r run " + label
	}
	for _, wording := range []string{
		"↑↓ choose  " + forChosen + "  Enter rebuild all  Ctrl-C stop",
		"↑↓ choose  r " + rebuild + "  m " + mute + "  Enter rebuild all",
	} {
		if ansi.StringWidth(wording) <= width {
			return wording
		}
	}
	return "↑↓  r " + rebuild + "  m " + mute + "  Enter all"
}
