package shell

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
)

// commandLoop is the shell code that a session runs on the node. Its argument is the mark, a random word that no
// output will contain. It runs each line that starts with the mark, and answers with the output, a line with the mark
// and the exit status, the error output, and the mark again.
// Any other line ends the loop, so input that a script left unread is never run.
const commandLoop = `mark=%s; printf '\n%%s\n' "$mark"; while IFS= read -r line; do ` +
	`case $line in "$mark "*) ;; *) exit 90;; esac; ` +
	`{ errors=$(eval "${line#* }" 2>&1 >&3); status=$?; } 3>&1; ` +
	`printf '\n%%s %%s\n%%s\n%%s\n' "$mark" "$status" "$errors" "$mark"; done; exit` + "\n"

// session is one running shell on the node, from its start until its connection ends.
type session struct {
	process Process
	mark    string
	output  *bufio.Reader
	// abort ends the connection at once; it is safe from any goroutine.
	abort   func()
	aborted <-chan struct{}
	ended   chan struct{}
	why     error // Why the process ended; set before ended closes.
}

func openSession(ctx context.Context, start Starter) (*session, error) {
	process, err := start(ctx)
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	aborted := make(chan struct{})
	s := &session{
		process: process,
		mark:    rand.Text(),
		output:  bufio.NewReader(reader),
		aborted: aborted,
		ended:   make(chan struct{}),
	}
	s.abort = sync.OnceFunc(func() {
		close(aborted)
		_ = reader.Close()
		_ = process.Close()
	})
	go func() {
		var stderr bytes.Buffer
		err := process.CopyOutput(writer, &stderr)
		s.why = printedOr(err, stderr.String())
		close(s.ended)
		_ = writer.Close()
	}()

	stopWatching := context.AfterFunc(ctx, s.abort)
	defer stopWatching()
	_, _ = fmt.Fprintf(process, commandLoop, s.mark) // If this fails, the read below says why.
	// Whatever comes before the mark is a login banner, or an error that says why there is no shell.
	if banner, _, err := s.readToMark(); err != nil {
		s.close()
		return nil, cmp.Or(context.Cause(ctx), printedOr(s.why, string(banner)), errConnectionLost)
	}
	return s, nil
}

var errConnectionLost = errors.New("the connection to the node ended")

// printedOr returns what a program printed as an error, since that says more than the exit status in err.
func printedOr(err error, printed string) error {
	printed = strings.TrimSpace(printed)
	if printed != "" {
		return errors.New(printed)
	}
	return err
}

func (s *session) isOver() bool {
	select {
	case <-s.aborted:
		return true
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *session) close() {
	s.abort()
	<-s.ended
}

// exchange runs one script and returns its standard output. input is nil for a script that reads nothing.
func (s *session) exchange(ctx context.Context, script Script, input func(io.Writer) error) ([]byte, error) {
	if err := script.check(); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	stopWatching := context.AfterFunc(ctx, s.abort)
	defer stopWatching()

	sent := make(chan error, 1)
	go func() { sent <- s.send(script, input) }()
	stdout, err := s.receive()
	_, scriptFailed := errors.AsType[*ExitError](err)
	if err != nil && (input != nil || !scriptFailed) {
		s.close() // Some input may still be unread, and the next script would read it as its own.
	}
	inputErr := <-sent
	switch {
	case err == nil && inputErr == nil:
		return stdout, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case inputErr != nil:
		return nil, inputErr
	case scriptFailed:
		return stdout, err
	}
	return nil, s.lostError()
}

// lostError says why the connection ended. Call it only after close.
func (s *session) lostError() error {
	if s.why != nil {
		return fmt.Errorf("%w: %w", errConnectionLost, s.why)
	}
	return errConnectionLost
}

// send fails only if input itself does. A failed write means that the node stopped reading, and receive says why.
func (s *session) send(script Script, input func(io.Writer) error) error {
	link := &watchedWriter{to: s.process}
	buffered := bufio.NewWriterSize(link, 64<<10)
	_, _ = fmt.Fprintf(buffered, "%s %s\n", s.mark, script)
	if input != nil {
		if err := input(buffered); err != nil && !link.failed {
			s.abort()
			return err
		}
	}
	_ = buffered.Flush()
	return nil
}

func (s *session) receive() ([]byte, error) {
	stdout, statusText, err := s.readToMark()
	if err != nil {
		return nil, err
	}
	stderr, _, err := s.readToMark()
	if err != nil {
		return nil, err
	}
	status, err := strconv.Atoi(statusText)
	if err != nil {
		return nil, err
	}
	if status != 0 {
		return stdout, &ExitError{Status: status, Stderr: strings.TrimSpace(string(stderr))}
	}
	return stdout, nil
}

// readToMark returns what precedes the next mark, and the rest of the mark's line.
func (s *session) readToMark() (before []byte, rest string, err error) {
	for {
		line, err := s.output.ReadBytes('\n')
		if err != nil {
			return append(before, line...), "", err
		}
		if after, found := bytes.CutPrefix(line, []byte(s.mark)); found {
			return bytes.TrimSuffix(before, []byte("\n")), string(bytes.TrimSpace(after)), nil
		}
		before = append(before, line...)
	}
}

// watchedWriter remembers whether a write has failed.
type watchedWriter struct {
	to     io.Writer
	failed bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}
