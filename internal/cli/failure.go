package cli

import (
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
)

// showError prints an error, whether or not it ends the command.
func (c *console) showError(err error) { c.showErrorText(err.Error()) }

func (c *console) showErrorText(text string) {
	c.noteAs(boldRed, "devload:", strings.ReplaceAll(text, "\n", "\n  "))
}

// showAtOnce prints a build's failure while other builds go on. Several may fail for one cause, which is shown once.
func (c *console) showAtOnce(failure error) {
	if text := failure.Error(); !slices.Contains(c.shownErrors, text) {
		c.shownErrors = append(c.shownErrors, text)
		c.showErrorText(text)
		c.hasScrolled.Store(false)
	}
}

// showLastError prints the error that ends the command, less the failures that were shown at once.
// If other text has followed those, their first lines are repeated, so that the output does not end like a success.
func (c *console) showLastError(err error) {
	if c.isDev && problem.CodeOf(err) == problem.Interrupted {
		return // Ctrl-C is the way to stop dev.
	}
	if c.printsEvents() {
		var line devLine
		line.setError(err)
		c.writeEvent(line)
	}
	text := "\n" + err.Error() + "\n"
	for _, shown := range c.shownErrors {
		if !c.hasScrolled.Load() {
			text = strings.Replace(text, "\n"+shown+"\n", "\n", 1)
		}
		if first, _, hasMore := strings.Cut(shown, "\n"); hasMore {
			text = strings.Replace(text, shown, strings.TrimSuffix(first, ":")+"; its output is above", 1)
		}
	}
	if text = strings.Trim(text, "\n"); text != "" {
		c.showErrorText(text)
	}
}
