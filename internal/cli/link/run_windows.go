package link

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
)

// Run starts the tool on this process's streams, and returns its exit status.
func (r Real) Run(args []string) (status int, _ error) {
	// The console sends Ctrl-C to the tool too, and this process must live to pass its status on.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	command := exec.CommandContext(context.Background(), r.Path, args...)
	command.Env = r.environment()
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := command.Run()
	if ended, hasEnded := errors.AsType[*exec.ExitError](err); hasEnded {
		return ended.ExitCode(), nil
	}
	return 0, err
}
