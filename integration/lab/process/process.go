// Package process runs programs and keeps what they said when they fail.
package process

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// Output runs cmd and returns its standard output without surrounding space.
// An error names the command and carries everything it printed.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		said := strings.TrimSpace(stdout.String() + stderr.String())
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, said)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// Run is [Output] for a command whose output matters only when it fails.
func Run(cmd *exec.Cmd) error {
	_, err := Output(cmd)
	return err
}

// Retry calls attempt until it succeeds. If ctx ends or limit passes first, it
// returns the last failure.
func Retry(ctx context.Context, limit time.Duration, attempt func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// Most attempts start a program, so a long wait would otherwise take much of a core.
	for pause := 100 * time.Millisecond; ; pause = min(pause*5/4, 500*time.Millisecond) {
		err := attempt()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
