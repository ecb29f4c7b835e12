//go:build !windows

package buildtool

import (
	"context"
	"os/exec"
)

// Shell prepares a line as the user would type it into sh.
func Shell(ctx context.Context, line string) *exec.Cmd {
	return Command(ctx, "sh", "-c", line)
}
