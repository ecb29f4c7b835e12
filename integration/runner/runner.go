// Package runner runs the test programs of integration/suites as if they were one program.
//
// All suites share one lab, so Go's rule for a single package has to hold across them: a serial test runs alone, and
// only a few parallel tests run at once. The runner starts the suites one by one, each when the previous suite has
// finished its serial tests. After that it gives out turns to the parallel tests of all suites.
//
// A test asks for a turn by connecting to its suite's socket. It has the turn from the byte that it receives until it
// closes the connection, so a suite that crashes gives its turns back.
package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// SocketVariable gives a suite the socket on which its tests ask for turns.
const SocketVariable = "DEVLOAD_TEST_TURNS"

// Suite is a compiled test package.
type Suite struct {
	Dir     string   // Where it runs. Its last part is the suite's name.
	Command []string // The program and its arguments.
}

type run struct {
	turns   chan struct{} // The turns that are free.
	sockets string
	running sync.WaitGroup

	mu       sync.Mutex
	out      io.Writer
	failures []error
}

// Run runs the suites, with at most parallel tests at once. It prints each suite's output when that suite ends.
func Run(ctx context.Context, suites []Suite, parallel int, out io.Writer) error {
	dir, err := os.MkdirTemp("", "suites")
	if err != nil {
		return err
	}
	r := &run{turns: make(chan struct{}, parallel), sockets: dir, out: out}
	for _, suite := range suites {
		// A suite that runs by itself can show its output as it comes.
		if err := r.runSerialTests(ctx, suite, len(suites) == 1); err != nil {
			r.report(suite, "", err)
		}
	}
	for range parallel {
		r.turns <- struct{}{}
	}
	r.running.Wait()
	return errors.Join(errors.Join(r.failures...), os.RemoveAll(dir))
}

// runSerialTests starts a suite, and returns when the suite asks for its first turn or ends.
func (r *run) runSerialTests(ctx context.Context, suite Suite, streams bool) error {
	socket := filepath.Join(r.sockets, filepath.Base(suite.Dir))
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, suite.Command[0], suite.Command[1:]...)
	cmd.Dir, cmd.Stdout = suite.Dir, &output
	if streams {
		cmd.Stdout = r.out
	}
	cmd.Stderr, cmd.Env = cmd.Stdout, append(cmd.Environ(), SocketVariable+"="+socket)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	r.running.Go(func() {
		err := errors.Join(cmd.Run(), listener.Close())
		r.report(suite, output.String(), err)
	})
	test, err := listener.Accept()
	r.running.Go(func() {
		for ; err == nil; test, err = listener.Accept() {
			r.giveTurn(test)
		}
	})
	return nil
}

// giveTurn waits for a free turn, and takes it back when the test disconnects.
// A suite has only one request in the queue, so the suites get turns in rotation.
func (r *run) giveTurn(test net.Conn) {
	<-r.turns
	r.running.Go(func() {
		defer test.Close()
		// Either call fails only if the suite has ended, which is reported with its exit status.
		_, _ = test.Write([]byte{1})
		_, _ = io.Copy(io.Discard, test)
		r.turns <- struct{}{}
	})
}

func (r *run) report(suite Suite, output string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := "ok"
	if err != nil {
		status = "FAIL"
		r.failures = append(r.failures, fmt.Errorf("%s: %w", suite.Dir, err))
	}
	fmt.Fprintf(r.out, "%s%s\t%s\n", output, status, suite.Dir)
}
