// Package terminal keeps some lines standing below the text that scrolls, and reads keys.
// It shares the terminal with the shell's job control, and with programs that ask for a password.
//
// It draws with Bubble Tea's package ansi. Bubble Tea itself redraws on a timer that never stops,
// and mpb leaves old lines behind when a window gets narrower.
package terminal

import (
	"cmp"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

const (
	frameInterval = 40 * time.Millisecond  // A flood of text is drawn no more often than this.
	clockInterval = 500 * time.Millisecond // Lines that show a running time are drawn this often.
	// returnInterval is how often a footer that has lost the terminal looks whether it is back.
	// No signal says so: bash sends none when `fg` takes a job that is running.
	returnInterval = 500 * time.Millisecond
	mostPending    = 64 << 10 // Beyond this many bytes, Print waits for the terminal.
)

// Options say where a footer stands, and what it shows.
type Options struct {
	Screen *os.File
	Keys   *os.File  // If it is set, this terminal hands over each key at once, and does not echo it.
	Copy   io.Writer // It gets all that is written to Screen.
	// Lines returns at most height lines, and whether they show a running time. It must not call the footer.
	Lines func(width, height int) (lines []string, hasClock bool)
}

// Footer is the standing lines. Its methods may be called from any goroutine.
//
// The cursor rests on an empty line above them, where the next text goes. So they are erased without being counted,
// which also works after the terminal has wrapped them for a narrower window.
type Footer struct {
	options     Options
	stopSignals func()

	mu      sync.Mutex
	keys    keyMode
	pending strings.Builder // The text that has not been drawn yet.
	shown   string          // The codes that drew the standing lines. It is empty if there are none.
	isStale bool            // The screen may differ from shown.
	drawnAt time.Time
	timer   *time.Timer
	due     time.Time // It is zero while the timer is not set.

	isLent, isSuspended, isClosed bool
}

// NewFooter returns nil if the terminal cannot move its cursor. The caller must close a footer.
func NewFooter(options Options) *Footer {
	if os.Getenv("TERM") == "dumb" || !enableCodes(options.Screen) {
		return nil
	}
	f := &Footer{options: options, keys: keyMode{file: options.Keys}}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.timer = time.AfterFunc(0, func() { f.change(func() { f.due = time.Time{} }) })
	f.stopSignals = sync.OnceFunc(f.followSignals())
	return f
}

// Print adds whole lines to the text that scrolls.
func (f *Footer) Print(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending.WriteString(text)
	if f.pending.Len() > mostPending || f.isClosed {
		f.draw()
	} else {
		f.drawBy(f.drawnAt.Add(frameInterval))
	}
}

// Redraw says that the lines may have changed.
func (f *Footer) Redraw() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drawBy(f.drawnAt.Add(frameInterval))
}

// Lend with true returns once the terminal is as the shell left it, for another program's prompt. False takes it back.
func (f *Footer) Lend(isLent bool) { f.change(func() { f.isLent = isLent }) }

// Close erases the lines and restores the terminal. Print goes on working.
// Each call restores it anew, since a prompt that has ended meanwhile puts back the mode that it found.
func (f *Footer) Close() {
	f.change(func() { f.isClosed, f.keys.isSet = true, f.keys.wasSet() })
	f.stopSignals()
}

// Width is the number of the window's columns.
func (f *Footer) Width() int {
	width, _ := f.size()
	return width
}

// HasKeys reports whether what is typed now is meant for devload.
func (f *Footer) HasKeys() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.draw() // After `fg`, a key may come before the timer.
	return f.isWanted() && !f.keys.isBorrowed()
}

func (f *Footer) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
	f.draw()
}

func (f *Footer) isWanted() bool { return !f.isLent && !f.isSuspended && !f.isClosed }

func (f *Footer) drawBy(at time.Time) {
	if !f.isClosed && (f.due.IsZero() || at.Before(f.due)) {
		f.due = at
		f.timer.Reset(time.Until(at))
	}
}

// draw brings the screen and the terminal's mode up to date, and sets the timer only if time will change them.
func (f *Footer) draw() {
	var footer string
	switch {
	case !f.isWanted():
		f.keys.restore()
	case !isInForeground(f.options.Screen) || f.keys.isBorrowed():
		f.drawBy(time.Now().Add(returnInterval))
	default:
		f.keys.set()
		footer = f.render()
	}
	if f.pending.Len() == 0 && footer == f.shown && !f.isStale {
		return
	}
	frame := f.pending.String() + footer
	if f.shown != "" && (f.pending.Len() > 0 || footer == "" || f.isStale) {
		frame = ansi.EraseScreenBelow + frame
	}
	_, _ = io.WriteString(f.options.Copy, frame)
	_, _ = f.options.Screen.WriteString(frame) // A terminal that is gone sends SIGHUP.
	f.pending.Reset()
	f.shown, f.isStale, f.drawnAt = footer, false, time.Now()
}

// render returns the codes that draw the lines over their last state, and put the cursor back.
func (f *Footer) render() string {
	width, height := f.size()
	width-- // Terminals disagree on where the cursor is after the last column.
	lines, hasClock := f.options.Lines(width, height-1)
	if hasClock {
		f.drawBy(time.Now().Add(clockInterval))
	}
	if len(lines) == 0 {
		return ""
	}
	var codes strings.Builder
	// They also disagree on the width of some characters, and a line that wrapped would misplace the cursor.
	codes.WriteString(ansi.ResetModeAutoWrap + "\r" + ansi.EraseLineRight)
	for _, line := range lines {
		codes.WriteString("\r\n" + ansi.Truncate(line, width, "…") + ansi.EraseLineRight)
	}
	codes.WriteString(ansi.EraseScreenBelow + "\r" + ansi.CursorUp(len(lines)) + ansi.SetModeAutoWrap)
	return codes.String()
}

// size assumes the usual window for a terminal that reports none, as a serial line does.
func (f *Footer) size() (width, height int) {
	width, height, err := term.GetSize(int(f.options.Screen.Fd()))
	if err != nil {
		width, height = 0, 0
	}
	return cmp.Or(width, 80), cmp.Or(height, 24)
}
