// Package spool holds one-shot streams on disk, so that they can be read again.
package spool

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/devload/devload/internal/base/hostpath"
)

// File is a temporary file that disappears when it is closed. Where the system
// allows, it has no name from the start, so that a killed process leaves nothing.
type File struct {
	file     *os.File
	size     int64
	unlinked bool
}

// New creates an empty File in the system's temporary folder.
func New() (*File, error) {
	file, err := os.CreateTemp("", "devload-*")
	if err != nil {
		return nil, diskError(err)
	}
	removeErr := os.Remove(file.Name()) // Windows refuses while the file is open.
	return &File{file: file, unlinked: removeErr == nil}, nil
}

// ErrDisk marks a failure of the temporary folder, as opposed to a failure of the stream.
var ErrDisk = errors.New("cannot write a temporary file")

func diskError(err error) error {
	return fmt.Errorf("%w: %w; make room in %s, or point %s elsewhere",
		ErrDisk, err, os.TempDir(), hostpath.TempVariable())
}

// Write appends to the file.
func (f *File) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	f.size += int64(n)
	if err != nil {
		return n, diskError(err)
	}
	return n, nil
}

// Reader returns an independent view of all that was written so far.
func (f *File) Reader() *io.SectionReader {
	return io.NewSectionReader(f.file, 0, f.size)
}

// Close frees the file's disk space.
func (f *File) Close() error {
	err := f.file.Close()
	if !f.unlinked {
		err = errors.Join(err, os.Remove(f.file.Name()))
	}
	return err
}
