// Package shell runs commands on a node, whether it is reached through an engine, ssh, a pod or another program.
//
// Each way to a node only has to start `sh` there. One such shell then runs
// all of a load's commands, or carries a connection to a socket on the node,
// since starting it costs more than most of what it does.
package shell

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"al.essio.dev/pkg/shellescape"
)

// Process is a running `sh`. Writes go to its standard input.
type Process interface {
	io.Writer
	// CopyOutput copies the process's output until it exits, and returns the reason for the exit.
	CopyOutput(stdout, stderr io.Writer) error
	// Close ends the process, and any Write and CopyOutput in progress.
	Close() error
}

// Starter starts `sh` on a node. The process outlives ctx.
type Starter func(ctx context.Context) (Process, error)

// Script is one line of POSIX shell.
type Script string

// Command makes a Script with every word quoted, so the shell expands nothing.
func Command(words ...string) Script { return Script(shellescape.QuoteCommand(words)) }

func (s Script) check() error {
	if strings.ContainsAny(string(s), "\n\x00") {
		return fmt.Errorf("a command for a node cannot hold a line break: %q", s)
	}
	return nil
}

// ExitError is a script that ran and failed.
type ExitError struct {
	Status int
	Stderr string
}

func (e *ExitError) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("exit status %d", e.Status)
	}
	return e.Stderr
}

// Shell runs scripts on one node, one at a time. It connects on first use, and
// again after a connection was lost.
type Shell struct {
	start Starter
	admit Admission

	mu      sync.Mutex
	session *session
	tunnel  *tunnel // The session's latest tunnel, if no script has run since.
}

// Admission decides whether a new connection leads to the right machine. It is
// asked on every connection, since the name may by then lead to another machine.
type Admission func(ctx context.Context, run func(Script) ([]byte, error)) error

// New returns a Shell that has not connected yet.
func New(start Starter, admit Admission) *Shell { return &Shell{start: start, admit: admit} }

func withoutInput(script Script) Script { return "{ " + script + "; } </dev/null" }

// Run runs a script with no input and returns its standard output.
func (s *Shell) Run(ctx context.Context, script Script) ([]byte, error) {
	return s.run(ctx, withoutInput(script), nil)
}

// Feed runs a script that reads exactly what input writes. The script sees no
// end of file, so it must know by itself where its input ends.
func (s *Shell) Feed(ctx context.Context, script Script, input func(io.Writer) error) ([]byte, error) {
	return s.run(ctx, script, input)
}

// Connect makes sure that there is an admitted connection.
func (s *Shell) Connect(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connect(ctx)
}

func (s *Shell) connect(ctx context.Context) error {
	s.endTunnel(ctx)
	if s.session != nil && !s.session.isOver() {
		return nil
	}
	s.disconnect()
	opened, err := openSession(ctx, s.start)
	if err != nil {
		return err
	}
	run := func(script Script) ([]byte, error) { return opened.exchange(ctx, withoutInput(script), nil) }
	if err := s.admit(ctx, run); err != nil {
		opened.close()
		return err
	}
	s.session = opened
	return nil
}

func (s *Shell) run(ctx context.Context, script Script, input func(io.Writer) error) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	return s.session.exchange(ctx, script, input)
}

// Close ends the shell on the node.
func (s *Shell) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect()
}

func (s *Shell) disconnect() {
	if s.session != nil {
		s.session.close()
		s.session = nil
	}
	s.endTunnel(context.Background())
}

func (s *Shell) endTunnel(ctx context.Context) {
	if s.tunnel != nil {
		s.tunnel.end(ctx)
		s.tunnel = nil
	}
}
