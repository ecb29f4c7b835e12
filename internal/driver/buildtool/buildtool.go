// Package buildtool runs the programs that make an image: compilers, builders and a project's own commands.
package buildtool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/hostpath"
)

// stopGrace is how long a cancelled builder may clean up before it is killed.
const stopGrace = 3 * time.Second

// Command prepares a program that is interrupted when ctx ends.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = stopGrace
	cmd.Cancel = func() error {
		if err := cmd.Process.Signal(os.Interrupt); err != nil {
			return cmd.Process.Kill() // Windows has no interrupt.
		}
		return nil
	}
	return cmd
}

// TemporaryFolder makes a folder that the caller must remove.
func TemporaryFolder() (string, error) {
	folder, err := os.MkdirTemp("", "devload-*")
	if err != nil {
		return "", fmt.Errorf("make a temporary folder: %w; point %s at a writable one", err, hostpath.TempVariable())
	}
	return folder, nil
}

// Run passes a builder's output to the log, and makes its last error line the failure.
func Run(cmd *exec.Cmd, log io.Writer) error {
	var end tail
	cmd.Stderr = io.MultiWriter(log, &end)
	if cmd.Stdout == nil {
		cmd.Stdout = cmd.Stderr
	}
	err := cmd.Run()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrWaitDelay):
		return nil // The builder succeeded, but a daemon that it started, such as sccache, keeps its output open.
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("the program %s is not on PATH; install it", cmd.Args[0])
	case end.cause() != "":
		return errors.New(end.cause())
	}
	return fmt.Errorf("%s: %w", cmd.Args[0], err)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 4 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(p), nil
}

// cause is the line that best explains why the builder failed.
func (t *tail) cause() string {
	text := strings.TrimSpace(string(*t))
	// buildx starts its last error with "ERROR: ", and nerdctl's buildctl with "error: failed to solve: ".
	for _, start := range []string{"ERROR: ", "error: failed to solve: "} {
		if at := strings.LastIndex("\n"+text, "\n"+start); at >= 0 {
			line, _, _ := strings.Cut(text[at+len(start):], "\n")
			return strings.TrimPrefix(line, "failed to build: ")
		}
	}
	// Docker's command line follows this with its usage.
	if strings.HasPrefix(text, "unknown flag: ") || strings.HasPrefix(text, "unknown shorthand flag: ") {
		line, _, _ := strings.Cut(text, "\n")
		return line
	}
	return text[strings.LastIndexByte(text, '\n')+1:]
}
