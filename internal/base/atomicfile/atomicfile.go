// Package atomicfile writes files that are never seen half written.
// moby's atomicwriter does the same, but it syncs each file to disk and does not retry the rename on Windows.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file in one step, and makes its folders if need be.
func Write(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }() // It is gone after the rename.
	_, writeErr := draft.Write(data)
	chmodErr := draft.Chmod(mode)
	closeErr := draft.Close()
	if err := errors.Join(writeErr, chmodErr, closeErr); err != nil {
		return err
	}
	return Rename(draft.Name(), path)
}
