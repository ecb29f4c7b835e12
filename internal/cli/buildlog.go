package cli

import (
	"regexp"
	"strings"
)

// keptLines of a quiet build are shown if it fails.
const keptLines = 100

// buildLog is one builder's output. With -v it is shown as it comes; otherwise only after a failure.
type buildLog struct {
	status func(string)
	done   func()
	lines  []string
}

// startBuild shows a spinner with the builder's latest line.
func (c *console) startBuild(name string) {
	log := &buildLog{}
	log.status, log.done = c.spin("building " + name)
	c.builds[name] = log
}

var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

func (c *console) addBuildOutput(name, line string) {
	line = colourCodes.ReplaceAllString(line, "")
	log := c.builds[name]
	switch {
	case log == nil || strings.TrimSpace(line) == "":
	case c.flags.verbose:
		c.note("%s | %s", name, line)
	default:
		log.status(strings.Join(strings.Fields(line), " "))
		log.lines = append(log.lines[max(0, len(log.lines)+1-keptLines):], line)
	}
}

func (c *console) endBuild(name string, failure error) {
	log := c.builds[name]
	if log == nil {
		return
	}
	delete(c.builds, name)
	log.done()
	if failure != nil {
		for _, line := range log.lines {
			c.note("%s | %s", name, line)
		}
	}
}
