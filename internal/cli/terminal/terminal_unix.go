//go:build unix

package terminal

import (
	"errors"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// canAwaitInput is true, since a read after hasInput does not block.
const canAwaitInput = true

// awaitInput sleeps until either file can be read, or a signal comes. It reports whether input can be read.
func awaitInput(input, stopped *os.File) bool { return isReadable(nil, input, stopped) }

func hasInput(input *os.File) bool { return isReadable(&unix.Timeval{}, input) }

// isReadable answers for the first file. It uses select, since macOS cannot poll a terminal.
func isReadable(timeout *unix.Timeval, files ...*os.File) bool {
	var readable unix.FdSet
	var highest int
	for _, file := range files {
		readable.Set(int(file.Fd()))
		highest = max(highest, int(file.Fd()))
	}
	if _, err := unix.Select(highest+1, &readable, nil, nil, timeout); err != nil {
		return !errors.Is(err, unix.EINTR) // The read reports any other failure.
	}
	return readable.IsSet(int(files[0].Fd()))
}

func isInForeground(terminal *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0) // It cannot fail for the process itself.
	// The first call fails for a terminal that does not control this process. Using that one is always safe.
	return err != nil || foreground == own
}

func enableCodes(*os.File) bool { return true }

// keyMode turns off the terminal's line editing and echo. Unlike raw mode, it leaves Ctrl-C and Ctrl-Z to the system.
type keyMode struct {
	file     *os.File
	original *unix.Termios
	isSet    bool
}

// current returns nil if there is no terminal, or if it is another job's.
func (k *keyMode) current() *unix.Termios {
	if k.file == nil || !isInForeground(k.file) {
		return nil
	}
	mode, err := unix.IoctlGetTermios(int(k.file.Fd()), getMode)
	if err != nil {
		return nil
	}
	return mode
}

func (k *keyMode) set() {
	mode := k.current()
	if mode == nil || k.isSet && mode.Lflag&unix.ECHO == 0 {
		return
	}
	if k.original == nil {
		k.original = mode
	}
	keys := *k.original
	keys.Lflag = keys.Lflag&^(unix.ICANON|unix.ECHO) | unix.ECHONL // See isBorrowed.
	keys.Cc[unix.VMIN], keys.Cc[unix.VTIME] = 1, 0
	k.isSet = unix.IoctlSetTermios(int(k.file.Fd()), setMode, &keys) == nil
}

// isBorrowed reports whether a program that devload did not announce is asking for a password, such as sudo in a
// project's command. ssh and sudo clear ECHONL for that, and other programs turn line editing on.
func (k *keyMode) isBorrowed() bool {
	mode := k.current()
	return k.isSet && mode != nil && mode.Lflag&unix.ECHO == 0 && mode.Lflag&(unix.ICANON|unix.ECHONL) != unix.ECHONL
}

func (k *keyMode) wasSet() bool { return k.original != nil }

func (k *keyMode) restore() {
	if k.isSet && k.current() != nil {
		_ = unix.IoctlSetTermios(int(k.file.Fd()), setMode, k.original) // It fails only for a terminal that is gone.
	}
	k.isSet = false
}

// followSignals follows the window's size and the shell's job control, until stop.
func (f *Footer) followSignals() (stop func()) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT, unix.SIGQUIT)
	var following sync.WaitGroup
	following.Go(func() {
		for each := range signals {
			switch each {
			case unix.SIGWINCH:
				f.change(func() { f.isStale = true })
			case unix.SIGTSTP:
				f.suspend()
			case unix.SIGCONT:
				f.change(func() { f.isSuspended, f.isStale, f.keys.isSet = false, true, false })
			case unix.SIGQUIT:
				f.change(func() { f.isClosed = true })
				signal.Reset(unix.SIGQUIT)
				_ = unix.Kill(os.Getpid(), unix.SIGQUIT) // Go now prints the goroutines and exits.
			}
		}
	})
	return func() {
		signal.Stop(signals)
		close(signals)
		following.Wait()
	}
}

// suspend does what Ctrl-Z does to a program that does not catch it, once the terminal is restored.
func (f *Footer) suspend() {
	group, _ := unix.Getpgid(0)
	session, _ := unix.Getsid(0)
	if group == session {
		return // No shell could continue this job, as under `ssh -t HOST devload dev`.
	}
	f.change(func() { f.isSuspended = true })
	_ = unix.Kill(os.Getpid(), unix.SIGSTOP) // Go cannot give SIGTSTP its default action back.
}
