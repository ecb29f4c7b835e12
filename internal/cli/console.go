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
	"github.com/devload/devload/pkg/image"
)

// console writes results to standard output, and all else to standard error.
type console struct {
	streams Streams
	flags   *globals

	hearsEnter atomic.Bool // It is true while dev reads standard input.

	document any            // What -o json prints at the end.
	extra    map[string]any // More fields for that document.

	// Only show uses these.
	warned map[string]bool      // The warnings that are shown only once, and have been.
	delays map[string]time.Time // When each delay was last shown.
	tasks  map[string][]func()  // The functions that end the spinners, oldest first.
	builds map[string]*buildLog

	mu        sync.Mutex
	bars      *bars  // It is nil unless something is animated.
	prompting string // The node for which ssh or sudo may be asking a password.
	failure   error  // The first failure to write a result.
}

func newConsole(streams Streams, flags *globals) *console {
	return &console{
		streams: streams, flags: flags, extra: map[string]any{},
		warned: map[string]bool{}, delays: map[string]time.Time{},
		tasks: map[string][]func(){}, builds: map[string]*buildLog{},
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

// note prints a line on standard error.
func (c *console) note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	to := c.streams.Err
	if c.bars != nil {
		to = c.bars
	}
	_, _ = io.WriteString(to, printable(fmt.Sprintf(format, args...))+"\n")
}

func (c *console) warn(format string, args ...any) {
	c.note("warning: %s", fmt.Sprintf(format, args...))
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
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := io.WriteString(c.streams.Out, text); err != nil && c.failure == nil {
		c.failure = fmt.Errorf("write the result: %w", err)
	}
}

// writeAboveBars writes to standard output, and leaves the animation running.
func (c *console) writeAboveBars(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	to := c.streams.Out
	if c.bars != nil && isTerminal(to) {
		to = c.bars
	}
	if _, err := io.WriteString(to, text); err != nil && c.failure == nil {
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
	if c.flags.output == outputJSON {
		c.write(c.encode(err, c.document, c.extra))
	}
	if err == nil {
		err = c.failure
	}
	if err != nil {
		c.showError(err)
	}
	return err
}

// showError prints an error, whether or not it ends the command.
func (c *console) showError(err error) {
	c.note("devload: %s", strings.ReplaceAll(err.Error(), "\n", "\n  "))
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
	// JSON escapes the control codes below the space, but not these.
	var escaped strings.Builder
	for _, r := range indented.String() {
		if r >= 0x7f && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
