package image

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// fromFolder reads an OCI layout, or a Docker archive that has been unpacked.
//
// An OCI layout may link to files elsewhere, as Bazel's do. That is safe, because its index only lists digests, and
// every other file is checked against one. Docker's manifest.json names files by path, so those files must be inside
// the folder.
func (s *Set) fromFolder(ctx context.Context, path string) ([]found, error) {
	confined, err := s.openFolder(path)
	if err != nil {
		return nil, err
	}
	return followingLinks(confined, path).images(ctx, confined)
}

// openFolder reads through os.Root, so that no path or link in the layout leads out of it.
func (s *Set) openFolder(path string) (layout, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	s.onClose(root)
	return func(name string) (file, error) { return openRegular(root, filepath.FromSlash(name)) }, nil
}

// followingLinks also opens the files that the confined layout refuses because a link leads out of the folder.
func followingLinks(confined layout, folder string) layout {
	return func(name string) (file, error) {
		opened, err := confined(name)
		if err == nil || !filepath.IsLocal(name) {
			return opened, err
		}
		opened, err = openRegular(anywhere{}, filepath.Join(folder, name))
		opened.outside = true
		return opened, err
	}
}

// fileSystem is the part of os.Root that openRegular needs.
type fileSystem interface {
	Stat(name string) (fs.FileInfo, error)
	OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error)
}

// anywhere is the whole file system.
type anywhere struct{}

func (anywhere) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

func (anywhere) OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, mode)
}

// openRegular refuses pipes and devices before it opens them, since opening one can block or have effects.
func openRegular(files fileSystem, name string) (file, error) {
	info, err := files.Stat(name)
	if err != nil {
		return file{}, err
	}
	if !info.Mode().IsRegular() {
		return file{}, fmt.Errorf("%s is not a regular file", name)
	}
	// O_NONBLOCK keeps this from blocking if a pipe has replaced the file since the check.
	opened, err := files.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return file{}, err
	}
	return file{SectionReader: io.NewSectionReader(opened, 0, info.Size()), Closer: opened}, nil
}
