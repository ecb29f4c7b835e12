package build

import (
	"context"
	"os/exec"
	"syscall"
)

// shellCommand prepares a line as the user would type it into cmd.exe.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	cmd := command(ctx, "cmd")
	// Go would write each quote as \", which cmd.exe does not understand.
	// With /S, cmd.exe takes off the outer pair of quotes and leaves the rest as it is.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + line + `"`}
	return cmd
}
