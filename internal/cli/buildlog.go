package cli

import (
	"strings"

	"github.com/devload/devload/internal/format/buildlog"
)

// buildLog is the spinner of one builder. Its output is shown only under -v, or as part of its error.
type buildLog struct {
	status func(string)
	done   func()
	steps  buildlog.Steps
}

// startBuild shows a spinner with the builder's step.
func (c *console) startBuild(name string) {
	log := &buildLog{}
	log.status, log.done = c.spin("building " + name)
	c.builds[name] = log
}

func (c *console) addBuildOutput(name, line string) {
	line = withOnlyColours(line, false)
	if c.flags.verbose && strings.TrimSpace(line) != "" {
		c.note("%s | %s", name, line)
	}
	if log := c.builds[name]; log != nil {
		log.steps.Read(line)
		log.status(log.steps.Current())
	}
}

func (c *console) endBuild(name string, failure error) {
	if log := c.builds[name]; log != nil {
		delete(c.builds, name)
		log.done()
	}
	if failure != nil && !c.isDev { // dev's loop reports it as Failed.
		c.showAtOnce(failure)
	}
}
