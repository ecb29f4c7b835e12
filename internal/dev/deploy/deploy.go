// Package deploy runs a project's own command that applies its manifests, on the cluster that dev is on.
package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

const (
	// stopGrace is how long an interrupted command may go on. Helm uses it to record that its release was cancelled,
	// and refuses every later upgrade if it could not.
	stopGrace = 5 * time.Second
	// shownLines of the command's output end its error.
	shownLines = 10
)

// Run runs the command, and emits its output as that of a build of [event.Deploy].
// When ctx ends, it interrupts the command, gives it a moment to end, and returns the context's cause.
func Run(ctx context.Context, command spec.Deploy, target Target) error {
	scratch, err := buildtool.TemporaryFolder()
	if err != nil {
		return problem.DeployFailed.Default(err)
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // It holds no secret, and the system clears the folder.
	environment, err := target.environment(scratch)
	if err != nil {
		return problem.DeployFailed.Default(err)
	}
	var end lastLines
	log := event.StartBuild(event.Listen(ctx, end.add), event.Deploy)
	err = runShell(ctx, command, environment, log)
	if ctx.Err() != nil {
		log.End(nil)
		return context.Cause(ctx)
	}
	log.End(err)
	if err != nil {
		return problem.DeployFailed.Errorf("the deploy command has failed: %w%s", err, end)
	}
	return nil
}

func runShell(ctx context.Context, command spec.Deploy, environment []string, log io.Writer) error {
	cmd := buildtool.Shell(ctx, command.Command)
	cmd.Dir = command.Folder
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), redirects), environment...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.WaitDelay = stopGrace
	err := runAsGroup(ctx, cmd)
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil // The command has succeeded, but something that it started keeps its output open.
	}
	return err
}

// lastLines are the end of a command's output, without its empty lines.
type lastLines []string

func (l *lastLines) add(e event.Event) {
	line := strings.TrimRight(e.Text, " \t\r")
	if e.Kind == event.BuildOutput && line != "" {
		*l = append((*l)[max(0, len(*l)+1-shownLines):], line)
	}
}

// String starts each line with a newline.
func (l lastLines) String() string {
	var text strings.Builder
	for _, line := range l {
		fmt.Fprint(&text, "\n", line)
	}
	return text.String()
}

// Inputs are the files whose changes call for another run of the command.
func Inputs(command spec.Deploy) build.Inputs {
	var inputs build.Inputs
	for _, path := range command.Watch {
		if hostpath.IsFolder(path) {
			inputs.Trees = append(inputs.Trees, path)
		} else {
			inputs.Files = append(inputs.Files, path)
		}
	}
	return inputs
}
