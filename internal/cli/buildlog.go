package cli

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/devload/devload/internal/session"
)

// keptLines of a quiet build are shown if it fails.
const keptLines = 100

// buildLog takes one builder's output. With -v it is shown as it comes; otherwise only after a failure.
type buildLog struct {
	console *console
	name    string
	status  func(string)
	done    func()
	partial []byte
	lines   []string
}

// OnBuildStart shows a spinner with the builder's latest line.
func (c *console) OnBuildStart(name string) session.BuildLog {
	log := &buildLog{console: c, name: name}
	log.status, log.done = c.spin("building " + name)
	return log
}

var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

func (l *buildLog) Write(p []byte) (int, error) {
	const longestLine = 64 << 10
	l.partial = append(l.partial, p...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole && len(line) < longestLine {
			return len(p), nil
		}
		l.partial = rest
		l.add(colourCodes.ReplaceAllString(string(line), ""))
	}
}

func (l *buildLog) add(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	if l.console.flags.verbose {
		l.console.note("%s | %s", l.name, line)
		return
	}
	l.status(strings.Join(strings.Fields(line), " "))
	l.lines = append(l.lines[max(0, len(l.lines)+1-keptLines):], line)
}

func (l *buildLog) Succeeded() { l.done() }

func (l *buildLog) Failed() {
	l.done()
	l.add(string(l.partial))
	for _, line := range l.lines {
		l.console.note("%s | %s", l.name, line)
	}
}
