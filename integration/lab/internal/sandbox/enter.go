//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var errEnded = errors.New("the lab has ended")

// Start starts cmd inside the namespaces, as a child of this process.
func (s *Sandbox) Start(cmd *exec.Cmd) error {
	pidfd, err := s.openInit()
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	if cmd.Dir == "" { // Entering a mount namespace resets the working folder.
		cmd.Dir, err = os.Getwd()
		if err != nil {
			return err
		}
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the altered thread ends with this goroutine.
		if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(pidfd, namespaces)); err != nil {
			started <- fmt.Errorf("enter the lab: %w", err)
			return
		}
		started <- cmd.Start()
	}()
	return <-started
}

func (s *Sandbox) killInit() error {
	pidfd, err := s.openInit()
	if errors.Is(err, errEnded) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	if err := unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("end the lab: %w", err)
	}
	return thawCgroups(s.Cgroup())
}

// initName is the last word of the init's command line.
func (s *Sandbox) initName() string { return filepath.Base(s.Dir) + "-init" }

// openInit returns a pidfd of the init, never of a process that has reused its ID.
func (s *Sandbox) openInit() (int, error) {
	recorded, err := os.ReadFile(filepath.Join(s.Dir, initPIDFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, errEnded
	}
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(string(recorded))
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", initPIDFile, err)
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return 0, errEnded
	}
	if err != nil {
		return 0, fmt.Errorf("open process %d: %w", pid, err)
	}
	commandLine, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if err != nil || !strings.HasSuffix(string(commandLine), s.initName()+"\x00") {
		_ = unix.Close(pidfd)
		return 0, errEnded
	}
	return pidfd, nil
}
