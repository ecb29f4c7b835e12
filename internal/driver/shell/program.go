package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/devload/devload/internal/base/program"
)

// Program reaches a node through a program on this machine, such as
// `podman exec -i NODE sh`, which connects its standard streams to the shell.
func Program(command ...string) Starter {
	return func(ctx context.Context) (Process, error) {
		lifetime, kill := context.WithCancel(context.WithoutCancel(ctx))
		cmd := exec.CommandContext(lifetime, command[0], command[1:]...)
		// Something that it started, such as ssh's master connection, may keep its output open.
		cmd.WaitDelay = exitGrace
		p := &programProcess{cmd: cmd, kill: kill, copying: make(chan struct{})}
		cmd.Stdout = lateWriter{known: p.copying, to: &p.stdout}
		cmd.Stderr = lateWriter{known: p.copying, to: &p.stderr}
		err := p.start()
		if errors.Is(err, exec.ErrNotFound) {
			err = fmt.Errorf("the program %s is not on PATH; install it", command[0])
		}
		if err != nil {
			kill()
			return nil, err
		}
		return p, nil
	}
}

// exitGrace is how long a program may take to exit after its input has ended.
const exitGrace = time.Second

// programProcess is a program on this machine whose streams lead to a node's shell.
type programProcess struct {
	io.WriteCloser
	cmd            *exec.Cmd
	kill           context.CancelFunc
	copying        chan struct{} // CopyOutput closes it once it has set stdout and stderr.
	stdout, stderr io.Writer
}

func (p *programProcess) start() error {
	stdin, err := p.cmd.StdinPipe()
	if err != nil {
		return err
	}
	p.WriteCloser = stdin
	return p.cmd.Start()
}

func (p *programProcess) CopyOutput(stdout, stderr io.Writer) error {
	defer p.kill()
	p.stdout = stdout
	p.stderr = stderr
	close(p.copying)
	return p.cmd.Wait()
}

func (p *programProcess) Close() error {
	time.AfterFunc(exitGrace, p.kill)
	return p.WriteCloser.Close()
}

// lateWriter blocks a program's output until CopyOutput has set its destination.
type lateWriter struct {
	known <-chan struct{}
	to    *io.Writer
}

func (w lateWriter) Write(p []byte) (int, error) {
	<-w.known
	return (*w.to).Write(p)
}

// Output runs a program on this machine with no input, and returns its standard output, even if it fails.
func Output(ctx context.Context, name string, args ...string) ([]byte, error) {
	var stdout bytes.Buffer
	_, err := program.Run(ctx, append([]string{name}, args...), &stdout, exitGrace)
	return stdout.Bytes(), err
}
