//go:build !windows

package deploy

import (
	"context"
	"os/exec"
	"syscall"
)

// runAsGroup has an interrupt reach every program of a shell line, once. The shell would not pass it on.
//
// The command gets a session of its own. In a mere process group, a program that asks on the terminal would be
// stopped for good, whereas here it fails and says why.
func runAsGroup(ctx context.Context, cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	err := cmd.Run()
	if ctx.Err() != nil && cmd.Process != nil {
		// A program that went on would find its kubeconfig gone, and fall back on the user's current context.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // Usually none is left.
	}
	return err
}
