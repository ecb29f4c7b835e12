package engine

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/devload/devload/internal/base/problem"
)

// Container is one of the engine's containers.
type Container struct {
	ID     string
	Name   string
	Labels map[string]string // May hold secrets: never print them all.
}

// Containers lists the containers, running or not, that carry a label, sorted by name.
func (e *Engine) Containers(ctx context.Context, label string) ([]Container, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	listed, err := e.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", label)})
	if err != nil {
		return nil, e.failure("list containers", err)
	}
	containers := make([]Container, 0, len(listed.Items))
	for _, item := range listed.Items {
		containers = append(containers, Container{ID: item.ID, Name: ownName(item), Labels: item.Labels})
	}
	slices.SortFunc(containers, func(a, b Container) int { return strings.Compare(a.Name, b.Name) })
	return containers, nil
}

// Container looks one up by its name or ID, which also finds those that a listing hides. It is nil if there is none.
func (e *Engine) Container(ctx context.Context, name string) (*Container, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	inspected, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, e.failure("look up container "+name, err)
	}
	found := &Container{ID: inspected.Container.ID, Name: strings.TrimPrefix(inspected.Container.Name, "/")}
	if inspected.Container.Config != nil {
		found.Labels = inspected.Container.Config.Labels
	}
	return found, nil
}

// System is the machine that an engine's containers run on.
type System struct {
	Hostname string
	Name     string // Of its operating system.
}

// System asks for that machine.
func (e *Engine) System(ctx context.Context) (System, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	answer, err := e.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return System{}, e.failure("ask for the engine's system", err)
	}
	return System{Hostname: answer.Info.Name, Name: answer.Info.OperatingSystem}, nil
}

// ownName passes over the names that links give a container, such as /web/db.
func ownName(item container.Summary) string {
	for _, name := range item.Names {
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			return name
		}
	}
	return item.ID
}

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
		return fmt.Errorf("the engine at %s has no container %s; name the engine that runs this cluster with --node-engine", e.host, name)
	case strings.Contains(message, "is paused"):
		return problem.WithRemedy(problem.NodeFailed.Errorf("its container is paused; run `docker unpause %s`", name), "docker", "unpause", name)
	case strings.Contains(message, "is not running"):
		return problem.WithRemedy(problem.NodeFailed.Errorf("its container is not running; run `docker start %s`", name), "docker", "start", name)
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
