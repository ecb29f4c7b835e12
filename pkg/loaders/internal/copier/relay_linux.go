package copier

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// leaveProgram copies the helper's program to a path, unless it is there. The file gets its name only when it is whole.
func leaveProgram(at string) error {
	if err := checkPlain(filepath.Dir(at)); err != nil {
		return err
	}
	program, err := os.Open(ownProgram)
	if err != nil {
		return err
	}
	defer program.Close()
	own, err := program.Stat()
	if err != nil {
		return err
	}
	if left, err := os.Lstat(at); err == nil && left.Size() == own.Size() {
		return nil
	}
	draft, err := os.OpenFile(filepath.Dir(at), unix.O_TMPFILE|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	defer draft.Close()
	if _, err := io.Copy(draft, program); err != nil {
		return err
	}
	if err := os.Remove(at); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	unnamed := fmt.Sprint("/proc/self/fd/", draft.Fd())
	return unix.Linkat(unix.AT_FDCWD, unnamed, unix.AT_FDCWD, at, unix.AT_SYMLINK_FOLLOW)
}
