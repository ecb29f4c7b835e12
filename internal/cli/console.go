package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cli/terminal"
	"github.com/devload/devload/pkg/image"
)

// console writes results to standard output, and all else to standard error.
type console struct {
	streams Streams
	flags   *globals

	printed io.Writer // It gets a copy of what dev prints on either stream, before the stream does.

	// These are set before the first event.
	isDev      bool
	hearsEnter bool             // dev has a standard input that may yet bring a line.
	board      *board           // It is nil unless dev shows its rows.
	footer     *terminal.Footer // It draws the board, and all text then goes through it.

	hasScrolled atomic.Bool // Text has followed the last of shownErrors, where the user sees both.

	document any            // What -o json prints at the end.
	extra    map[string]any // More fields for that document.

	// Only show uses these.
	warned map[string]bool      // The warnings that are shown only once, and have been.
	delays map[string]time.Time // When each delay was last shown.
	tasks  map[string][]func()  // The functions that end the spinners, oldest first.
	builds map[string]*buildLog

	shownErrors  []string         // The failures that were shown before the command's end.
	lastFailures map[string]error // The latest of each image in dev.

	mu        sync.Mutex
	bars      *bars  // It is nil unless something is animated.
	prompting string // The node for which ssh or sudo may be asking a password.
	failure   error  // The first failure to write a result.
}

func newConsole(streams Streams, flags *globals) *console {
	return &console{
		streams: streams, flags: flags, printed: io.Discard, extra: map[string]any{},
		warned: map[string]bool{}, delays: map[string]time.Time{},
		tasks: map[string][]func(){}, builds: map[string]*buildLog{}, lastFailures: map[string]error{},
	}
}

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// printable keeps text from a cluster or an image from controlling the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// put writes to a stream, above any bars or rows.
func (c *console) put(to io.Writer, text string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.footer != nil:
		c.footer.Print(text)
		return nil
	case c.bars != nil && isTerminal(to):
		to = c.bars
	}
	_, err := io.WriteString(io.MultiWriter(c.printed, to), text)
	return err
}

// note prints a line on standard error.
func (c *console) note(format string, args ...any) {
	c.hasScrolled.Store(true)
	_ = c.put(c.streams.Err, printable(fmt.Sprintf(format, args...))+"\n")
}

// noteAs is note with a coloured label.
func (c *console) noteAs(colour, label, text string) {
	c.hasScrolled.Store(true)
	_ = c.put(c.streams.Err, paletteFor(c.streams.Err).paint(colour, label)+" "+printable(text)+"\n")
}

func (c *console) warn(format string, args ...any) {
	c.noteAs(yellow, "warning:", fmt.Sprintf(format, args...))
}

// inform prints news on standard error, unless -q asks for none.
func (c *console) inform(format string, args ...any) {
	if !c.flags.quiet {
		c.note(format, args...)
	}
}

func (c *console) detail(format string, args ...any) {
	if c.flags.verbose {
		c.note(format, args...)
	}
}

func (c *console) write(text string) {
	c.stopBars()
	c.writeAboveBars(text)
}

// writeAboveBars writes to standard output, and leaves the animation running.
func (c *console) writeAboveBars(text string) {
	if text != "" && isTerminal(c.streams.Out) {
		c.hasScrolled.Store(true)
	}
	err := c.put(c.streams.Out, text)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && c.failure == nil {
		c.failure = fmt.Errorf("write the result: %w", err)
	}
}

// result prints text for people, with its tabs aligned, unless -o or -q asks for none.
func (c *console) result(write func(to io.Writer)) {
	if c.flags.output != outputText || c.flags.quiet {
		return
	}
	var text, aligned bytes.Buffer
	write(&text)
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, text.String())
	_ = table.Flush() // A Buffer cannot fail.
	c.write(printable(aligned.String()))
}

// line prints one line of results, from any goroutine.
func (c *console) line(format string, args ...any) {
	if c.flags.output == outputText && !c.flags.quiet {
		c.writeAboveBars(printable(fmt.Sprintf(format, args...)) + "\n")
	}
}

func (c *console) ref(reference image.Name) {
	if c.flags.output == outputRef {
		c.write(string(reference) + "\n")
	}
}

// finish prints the JSON document and the error, and returns how the run ended.
func (c *console) finish(err error) error {
	c.stopBars()
	if c.flags.output == outputJSON && !c.isDev {
		c.write(c.encode(err, c.document, c.extra))
	}
	if err == nil {
		err = c.failure
	}
	if err != nil {
		c.showLastError(err)
	}
	return err
}

// encode adds the error's fields to the document's own.
func (c *console) encode(failure error, documents ...any) string {
	var fields [][]byte
	add := func(object any) {
		if data, err := json.Marshal(object); err == nil && len(data) > len("{}") && data[0] == '{' {
			fields = append(fields, data[1:len(data)-1])
		}
	}
	for _, document := range documents {
		add(document)
	}
	if failure != nil {
		add(map[string]string{"error": failure.Error(), "errorCode": string(problem.CodeOf(failure))})
	}
	var indented bytes.Buffer
	joined := fmt.Appendf(nil, "{%s}\n", bytes.Join(fields, []byte(",")))
	_ = json.Indent(&indented, joined, "", "  ") // It was just marshalled.
	return escapeControls(indented.String())
}

// escapeControls escapes the control codes that JSON leaves as they are: those above the space.
func escapeControls(encoded string) string {
	var escaped strings.Builder
	for _, r := range encoded {
		if r >= 0x7f && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
