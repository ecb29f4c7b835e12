//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"golang.org/x/sys/unix"
)

// terminal is a pseudo-terminal that keeps what a program writes to it.
type terminal struct {
	mu    sync.Mutex
	shown []byte
}

// openTerminal returns the two ends of a new pseudo-terminal, whose window has room for a row for each image.
func openTerminal() (window, device *os.File, _ error) {
	window, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	descriptor := int(window.Fd())
	number, err := unix.IoctlGetInt(descriptor, unix.TIOCGPTN)
	err = errors.Join(err, unix.IoctlSetPointerInt(descriptor, unix.TIOCSPTLCK, 0),
		unix.IoctlSetWinsize(descriptor, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 120}))
	if err == nil {
		device, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		return nil, nil, errors.Join(err, window.Close())
	}
	return window, device, nil
}

// run is a runner, for a command that a lab's user has adopted.
func (t *terminal) run(cmd *exec.Cmd) error {
	window, device, err := openTerminal()
	if err != nil {
		return fmt.Errorf("open a pseudo-terminal: %w", err)
	}
	defer window.Close()
	cmd.Env = append(cmd.Env, "TERM=xterm-256color", "CI=", "NO_COLOR=")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	if err := errors.Join(cmd.Start(), device.Close()); err != nil {
		return err
	}
	_, _ = io.Copy(t, window) // It ends with an error when the program does.
	err = cmd.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		return fmt.Errorf("%s: %w, after showing %q", cmd, err, t.shown[max(0, len(t.shown)-2000):])
	}
	return nil
}

func (t *terminal) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.shown = append(t.shown, data...)
	return len(data), nil
}

// checkDrawnOn fails if the program has written only plain text, as it would to a pipe.
func (t *terminal) checkDrawnOn() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !bytes.Contains(t.shown, []byte("\x1b[")) {
		return errors.New("the program has not taken the pseudo-terminal for a terminal")
	}
	return nil
}
