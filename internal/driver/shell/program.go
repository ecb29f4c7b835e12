package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// Program reaches a node through a program on this machine, such as
// `podman exec -i NODE sh`, whose streams are the shell's.
func Program(command ...string) Starter {
	return func(ctx context.Context) (Process, error) {
		lifetime, kill := context.WithCancel(context.WithoutCancel(ctx))
		cmd := exec.CommandContext(lifetime, command[0], command[1:]...)
		// Something that it started, such as ssh's master connection, may keep its output open.
		cmd.WaitDelay = exitGrace
		p := &program{cmd: cmd, kill: kill, copying: make(chan struct{})}
		cmd.Stdout, cmd.Stderr = lateWriter{p.copying, &p.stdout}, lateWriter{p.copying, &p.stderr}
		var err error
		if p.WriteCloser, err = cmd.StdinPipe(); err == nil {
			err = cmd.Start()
		}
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

// exitGrace is how long a program may take to end by itself once its input has.
const exitGrace = time.Second

type program struct {
	io.WriteCloser
	cmd            *exec.Cmd
	kill           context.CancelFunc
	copying        chan struct{}
	stdout, stderr io.Writer
}

func (p *program) CopyOutput(stdout, stderr io.Writer) error {
	defer p.kill()
	p.stdout, p.stderr = stdout, stderr
	close(p.copying)
	return p.cmd.Wait()
}

func (p *program) Close() error {
	time.AfterFunc(exitGrace, p.kill)
	return p.WriteCloser.Close()
}

// lateWriter holds a program's output back until it is known where that goes.
type lateWriter struct {
	known <-chan struct{}
	to    *io.Writer
}

func (w lateWriter) Write(p []byte) (int, error) {
	<-w.known
	return (*w.to).Write(p)
}

// Output runs a program on this machine with no input, and returns its standard output.
func Output(ctx context.Context, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = exitGrace
	return cmd.Output()
}
