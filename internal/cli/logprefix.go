package cli

import (
	"fmt"
	"strconv"

	"github.com/devload/devload/pkg/event"
)

const (
	widestPrefixLabel = 14
	// mostSources bounds what a long run remembers. Beyond it, containers are introduced anew.
	mostSources = 1000
)

// sources numbers the containers of one service, in the order of their first lines.
type sources struct {
	numbers map[string]int
	last    int
}

func (s *sources) number(source string) (number int, isNew bool) {
	if number, isKnown := s.numbers[source]; isKnown {
		return number, false
	}
	if s.numbers == nil || len(s.numbers) >= mostSources {
		s.numbers = map[string]int{}
	}
	s.last++
	s.numbers[source] = s.last
	return s.last, true
}

// logLines puts a prefix such as api.2 before a pod's line. A line of its own first says which container that is.
// It returns nothing for a muted service.
func (b *board) logLines(e event.Event, width int) string {
	text := withOnlyColours(e.Text, bool(b.palette))
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.find(e.Image)
	if r == nil {
		return fmt.Sprintf("%s | %s\n", oneLine(e.Pod), text)
	}
	if r.isMuted {
		return ""
	}
	number, isNew := r.sources.number(e.Pod)
	labelWidth := b.labelWidth(min(widestPrefixLabel, max(width/5, 4)))
	var highest int
	for _, each := range b.rows {
		highest = max(highest, each.sources.last)
	}
	name := shorten(r.label, labelWidth) + "." + strconv.Itoa(number)
	name = pad(name, labelWidth+len("."+strconv.Itoa(highest)))
	line := b.palette.paint(r.colour, name+" |") + " " + text + "\n"
	if isNew {
		return b.palette.paint(r.colour, name+" =") + " " + b.palette.paint(faint, "pod "+oneLine(e.Pod)) + "\n" + line
	}
	return line
}
