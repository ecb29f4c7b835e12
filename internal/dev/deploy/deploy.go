// Package deploy runs a project's own command that applies its manifests, on the cluster that dev is on.
package deploy

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/format/buildlog"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

// stopGrace is how long an interrupted command may go on. Helm uses it to record that its release was cancelled,
// and refuses every later upgrade if it could not.
const stopGrace = 5 * time.Second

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
	err = buildlog.Run(ctx, event.Deploy, func(log io.Writer) error { return runShell(ctx, command, environment, log) })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return problem.DeployFailed.Errorf("the deploy command has failed: %w", err)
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
