//go:build !windows

package build

import (
	"context"
	"os/exec"
)

// shellCommand prepares a line as the user would type it into sh.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	return command(ctx, "sh", "-c", line)
}
