package atomicfile

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

const (
	renameTimeout = 5 * time.Second
	renamePause   = 20 * time.Millisecond
)

// Rename is [os.Rename], but it waits a little while either file is open in some program.
// Windows refuses the rename then, and virus scanners open every new file for a moment.
func Rename(from, to string) error {
	deadline := time.Now().Add(renameTimeout)
	for {
		err := os.Rename(from, to)
		inUse := errors.Is(err, windows.ERROR_ACCESS_DENIED) || errors.Is(err, windows.ERROR_SHARING_VIOLATION)
		if !inUse || time.Now().After(deadline) {
			return err
		}
		time.Sleep(renamePause)
	}
}
