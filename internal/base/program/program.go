// Package program runs a program on this machine and waits for it to exit.
package program

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"time"
)

// Run runs a command with no input, copies its output to stdout, and returns its error output.
//
// Something that the program started, such as ssh's master connection, may outlive it and hold its output open.
// Run waits for that only as long as grace, and does not count it as a failure.
func Run(ctx context.Context, command []string, stdout io.Writer, grace time.Duration) (stderr string, err error) {
	var printed strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout = stdout
	cmd.Stderr = &printed
	cmd.WaitDelay = grace
	err = cmd.Run()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return printed.String(), err
}
