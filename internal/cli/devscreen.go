package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"

	"github.com/devload/devload/internal/cli/terminal"
)

// waitingRebuilds is how many presses may wait for the loop. Any more are dropped.
const waitingRebuilds = 64

// openDevScreen shows the standing rows where it can, and listens to standard input, until stop.
// rebuilds gets an image's whole name, event.Deploy, or "" for all.
func (c *console) openDevScreen(ctx context.Context) (rebuilds <-chan string, stop func(), _ error) {
	input, _ := c.streams.In.(*os.File)
	closeRows := c.openRows(input)
	// A second Ctrl-C ends the process at once, so the terminal is restored at the first.
	context.AfterFunc(ctx, closeRows)
	if input == nil {
		return nil, closeRows, nil
	}
	asked := make(chan string, waitingRebuilds)
	rebuild := func(name string) {
		if len(asked) < cap(asked) {
			asked <- name
		}
	}
	isOurs := func() bool { return !c.isPrompting() }
	take := func(typed []byte) {
		if bytes.ContainsRune(typed, '\n') {
			rebuild("")
		}
	}
	if c.board != nil && c.board.hasKeys {
		isOurs = c.footer.HasKeys
		take = func(typed []byte) {
			c.board.press(typed, rebuild)
			c.footer.Redraw()
		}
	}
	stopListening, err := terminal.Listen(ctx, input, isOurs, take)
	if err != nil {
		closeRows()
		return nil, nil, fmt.Errorf("listen to standard input: %w", err)
	}
	c.hearsEnter = terminal.MayBringInput(input)
	return asked, func() {
		stopListening()
		closeRows()
	}, nil
}

// openRows needs both streams on one terminal. Text that came by another way, as through tee, would land in the rows.
func (c *console) openRows(input *os.File) (closeRows func()) {
	screen, _ := c.streams.Out.(*os.File)
	if c.flags.output != outputText || c.flags.quiet || !isTerminal(screen) || !isSameFile(screen, c.streams.Err) {
		return func() {}
	}
	rows := &board{palette: paletteFor(screen), hasKeys: isTerminal(input)}
	options := terminal.Options{Screen: screen, Copy: c.printed, Lines: rows.lines}
	if rows.hasKeys {
		options.Keys = input
	}
	footer := terminal.NewFooter(options)
	if footer == nil {
		return func() {}
	}
	c.board, c.footer = rows, footer
	return footer.Close
}

func isSameFile(file *os.File, stream io.Writer) bool {
	other, _ := stream.(*os.File)
	first, firstErr := file.Stat()
	second, secondErr := other.Stat()
	// Windows gives a console no identity, but a process has only one.
	return firstErr == nil && secondErr == nil &&
		(os.SameFile(first, second) || runtime.GOOS == "windows" && isTerminal(other))
}

// oneKey matches the whole code of a key such as F3 or Alt-R, so that its last letter is not taken for a key.
var oneKey = regexp.MustCompile(`(?s)\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|.)|.`)

func (b *board) press(typed []byte, rebuild func(name string)) {
	for _, key := range oneKey.FindAllString(string(typed), -1) {
		switch key {
		case "\x1b[A", "\x1bOA", "k":
			b.choose(-1)
		case "\x1b[B", "\x1bOB", "j":
			b.choose(1)
		case "m":
			b.toggleMute()
		case "r":
			if name, isChosen := b.toRebuild(); isChosen {
				rebuild(name)
			}
		case "\n", "\r":
			rebuild("")
		}
	}
}
