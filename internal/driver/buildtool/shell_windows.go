package buildtool

import (
	"context"
	"os/exec"
	"strings"
	"syscall"
)

// Shell prepares a line as the user would type it into cmd.exe.
func Shell(ctx context.Context, line string) *exec.Cmd {
	cmd := Command(ctx, "cmd")
	// cmd.exe would run only the first of several lines.
	line = strings.Join(strings.FieldsFunc(line, func(r rune) bool { return r == '\n' || r == '\r' }), " & ")
	// Go would write each quote as \", which cmd.exe does not understand.
	// With /S, cmd.exe takes off the outer pair of quotes and leaves the rest as it is.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + line + `"`}
	return cmd
}
