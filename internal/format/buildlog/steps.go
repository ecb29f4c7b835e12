// Package buildlog reads what builders print: BuildKit's plain progress, podman's steps, or any program's lines.
// It finds the step that is running, and makes a failed build's error end with the compiler's own lines.
package buildlog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	stepLines   = 40  // An error holds this many lines of the step that failed.
	tailLines   = 100 // It holds this many of all the output, if no step is known to have failed.
	longestLine = 2000
)

var (
	buildkitLine   = regexp.MustCompile(`^#(\d+) (.*)$`)
	buildkitOutput = regexp.MustCompile(`^\d+\.\d+(?: |$)`)
	buildkitEnd    = regexp.MustCompile(`^(?:DONE \S+|CACHED|CANCELED)$`)
	podmanHeading  = regexp.MustCompile(`^(?:\[\d+/\d+\] )?STEP (\d+/\d+): (.*)$`)
	fileAndLine    = regexp.MustCompile(`^(\S.*):(\d+)$`)
)

// excerptRule is the line under the place with which buildx heads its excerpt of a Dockerfile.
const excerptRule = "--------------------"

// Steps follows one builder's output. Its zero value is ready.
type Steps struct {
	open    []*step // BuildKit's steps that run or have failed. The last was heard of last.
	podman  *step   // The latest of podman's steps.
	heading string  // The name of the step that was heard of last.
	tail    lastLines
	place   place // Where buildx says that the fault is.
}

type step struct {
	number  string
	name    string // As in "[build 2/4] RUN make".
	output  lastLines
	failure string
}

type place struct {
	file string
	line int
}

type lastLines struct {
	lines   []string
	dropped int
}

func (l *lastLines) add(line string, most int) {
	if strings.TrimSpace(line) == "" {
		return
	}
	if len(l.lines) == most {
		l.lines = slices.Delete(l.lines, 0, 1)
		l.dropped++
	}
	l.lines = append(l.lines, line)
}

func (l *lastLines) last() string {
	if len(l.lines) == 0 {
		return ""
	}
	return l.lines[len(l.lines)-1]
}

// Current is the step that is running. For a builder that has no steps, it is the latest line.
func (s *Steps) Current() string {
	switch {
	case len(s.open) > 0:
		return s.open[len(s.open)-1].name
	case s.heading != "":
		return s.heading
	}
	return s.tail.last()
}

// Read takes the next line.
func (s *Steps) Read(line string) {
	line = strings.TrimRight(ansi.Strip(line), " \t\r")
	if len(line) > longestLine {
		line = strings.ToValidUTF8(line[:longestLine], "") + "…"
	}
	if found := fileAndLine.FindStringSubmatch(s.tail.last()); found != nil && line == excerptRule {
		s.place.file = found[1]
		s.place.line, _ = strconv.Atoi(found[2]) // Too many digits leave a line that no file has.
	}
	s.tail.add(asDrawn(line), tailLines)
	if found := podmanHeading.FindStringSubmatch(line); found != nil {
		s.podman = &step{name: "[" + found[1] + "] " + found[2]}
		s.heading = s.podman.name
	} else if s.podman != nil {
		s.podman.output.add(asDrawn(line), stepLines+1) // The last is podman's own.
	} else if found := buildkitLine.FindStringSubmatch(line); found != nil {
		s.readBuildKit(found[1], found[2])
	}
}

// asDrawn is what a terminal shows of a line that a progress meter has written over.
func asDrawn(line string) string { return line[strings.LastIndexByte(line, '\r')+1:] }

func (s *Steps) readBuildKit(number, text string) {
	if number == "0" && strings.HasPrefix(text, "building with ") { // A second try numbers its steps anew.
		s.open, s.place = nil, place{}
		return
	}
	current := &step{number: number, name: text}
	if at := slices.IndexFunc(s.open, func(each *step) bool { return each.number == number }); at >= 0 {
		current = s.open[at]
		s.open = slices.Delete(s.open, at, at+1)
	}
	if buildkitEnd.MatchString(text) {
		return
	}
	s.open, s.heading = append(s.open, current), current.name
	if failure, hasFailed := strings.CutPrefix(text, "ERROR: "); hasFailed {
		current.failure = failure
	} else if time := buildkitOutput.FindString(text); time != "" {
		current.output.add(asDrawn(text[len(time):]), stepLines)
	}
}
