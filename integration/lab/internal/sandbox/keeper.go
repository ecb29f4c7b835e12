//go:build linux

package sandbox

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

//go:embed init.sh
var initScript string

const (
	namespaces = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET

	inheritedLock = 3 // The descriptor on which the keeper gets the folder's lock.
)

// Keep is the whole life of a keeper process. It returns when the sandbox is
// gone: because its owner ended, its init was killed, or ctx was cancelled.
func Keep(ctx context.Context, dir string) error {
	if !strings.HasPrefix(filepath.Base(dir), namePrefix) {
		return fmt.Errorf("%s is not the folder of a lab", dir)
	}
	syscall.CloseOnExec(inheritedLock)
	box := &Sandbox{Dir: dir}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // Returns when the owner ends.
		if !box.detached() {
			stop()
		}
	}()
	err := box.runInit(ctx)
	return errors.Join(err, box.erase(context.WithoutCancel(ctx)))
}

// runInit returns once every process in the namespaces has ended.
func (s *Sandbox) runInit(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "sh", "-c", initScript, s.initName())
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return errors.Join(cmd.Process.Kill(), thawCgroups(s.Cgroup())) }
	announcements, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := s.announce(cmd.Process.Pid, announcements); err != nil {
		return errors.Join(err, cmd.Cancel(), cmd.Wait())
	}
	_ = cmd.Wait() // A kill is the only way it ends.
	return nil
}

// announce waits until the init is ready, and then lets the owner know that it can enter.
func (s *Sandbox) announce(pid int, fromInit io.Reader) error {
	line, err := bufio.NewReader(fromInit).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the init ended early: %w", err)
	}
	if err := os.WriteFile(filepath.Join(s.Dir, initPIDFile), []byte(strconv.Itoa(pid)), 0o644); err != nil {
		return err
	}
	_, err = os.Stdout.WriteString(line)
	return err
}
