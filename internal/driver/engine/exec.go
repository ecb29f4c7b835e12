package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/devload/devload/internal/base/problem"
)

// Exec is a command that runs in a container. Writes go to its standard input.
type Exec struct {
	attached client.HijackedResponse
}

// Exec starts a command as root in a running container.
func (e *Engine) Exec(ctx context.Context, name string, command ...string) (*Exec, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	created, err := e.api.ExecCreate(ctx, name, client.ExecCreateOptions{
		Cmd: command, User: "0", AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return nil, e.execFailure(name, err)
	}
	attached, err := e.api.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return nil, e.execFailure(name, cmp.Or(context.Cause(ctx), err))
	}
	return &Exec{attached: attached.HijackedResponse}, nil
}

func (e *Engine) execFailure(name string, err error) error {
	switch message := err.Error(); {
	case strings.Contains(message, "No such container"):
		return fmt.Errorf("the engine at %s has no container %s; "+
			"name the engine that runs this cluster with --node-engine", e.host, name)
	case strings.Contains(message, "is paused"):
		paused := problem.NodeFailed.Errorf("its container is paused; run `docker unpause %s`", name)
		return problem.WithRemedy(paused, "docker", "unpause", name)
	case strings.Contains(message, "is not running"):
		stopped := problem.NodeFailed.Errorf("its container is not running; run `docker start %s`", name)
		return problem.WithRemedy(stopped, "docker", "start", name)
	}
	return e.failure("run a command in container "+name, err)
}

func (x *Exec) Write(p []byte) (int, error) { return x.attached.Conn.Write(p) }

// CopyOutput passes on the command's output until it ends or Close is called.
func (x *Exec) CopyOutput(stdout, stderr io.Writer) error {
	_, err := stdcopy.StdCopy(stdout, stderr, x.attached.Reader)
	return err
}

// Close detaches from the command, which then reads the end of its input.
func (x *Exec) Close() error { return x.attached.Conn.Close() }
