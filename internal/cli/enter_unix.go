//go:build unix

package cli

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// canAwaitInput is true, since a read after awaitInput does not block.
const canAwaitInput = true

// awaitInput reports whether a read would return at once. It uses select, since macOS cannot poll a terminal.
func awaitInput(file *os.File, timeout time.Duration) bool {
	descriptor := int(file.Fd())
	var readable unix.FdSet
	readable.Set(descriptor)
	ready, err := unix.Select(descriptor+1, &readable, nil, nil, new(unix.NsecToTimeval(timeout.Nanoseconds())))
	return ready > 0 || err != nil && !errors.Is(err, unix.EINTR) // The read reports any other failure.
}

func isInForeground(terminal *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0) // It cannot fail for the process itself.
	// The first call fails for a terminal that does not control this process. Reading that one is always safe.
	return err != nil || foreground == own
}
