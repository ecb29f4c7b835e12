package deploy

import (
	"context"
	"os/exec"

	"golang.org/x/sys/windows"
)

// runAsGroup has an interrupt reach every program of a shell line. Windows can send a group only Ctrl-Break,
// which Helm and kubectl take for an interrupt.
func runAsGroup(ctx context.Context, cmd *exec.Cmd) error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(job) //nolint:errcheck // The programs do not depend on it.
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP
	cmd.Cancel = func() error {
		return windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(cmd.Process.Pid))
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// If this fails, only the shell itself can be ended by force.
	_ = cmd.Process.WithHandle(func(shell uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(shell)) })
	err = cmd.Wait()
	if ctx.Err() != nil {
		// A program that went on would find its kubeconfig gone, and fall back on the user's current context.
		_ = windows.TerminateJobObject(job, 1) // Usually none is left.
	}
	return err
}
