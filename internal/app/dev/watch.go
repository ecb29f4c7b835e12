package dev

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/fsnotify/fsnotify"
)

// watcher watches folders and never files, since an editor that saves by rename replaces the file.
type watcher struct{ *fsnotify.Watcher }

func (w watcher) watchInputs(in inputs) error {
	for _, file := range in.files {
		if err := w.add(filepath.Dir(file)); err != nil {
			return err
		}
	}
	for _, tree := range in.trees {
		if _, err := w.watchTree(tree, in); err != nil {
			return err
		}
	}
	return nil
}

func (w watcher) add(folder string) error {
	err := w.Add(folder)
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("watch %s: there are too many folders to watch; "+
			"list the large ones in .dockerignore, or raise fs.inotify.max_user_watches", folder)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		return nil
	default:
		return err
	}
}

// watchTree watches the folders of a tree, and reports whether they hold an input.
// That matters for a new folder, since a file that arrives there before the watch causes no event.
func (w watcher) watchTree(tree string, in inputs) (holdsInput bool, err error) {
	err = fs.WalkDir(os.DirFS(tree), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(tree, name)
		switch {
		case err != nil:
			return nil //nolint:nilerr // The entry has been removed meanwhile, or may not be read.
		case !entry.IsDir():
			holdsInput = holdsInput || in.has(path, false)
			return nil
		case !in.has(path, true):
			return fs.SkipDir
		default:
			return w.add(path)
		}
	})
	return holdsInput, err
}

// affects reports whether an event changes the inputs, and watches a folder that is new.
func (w watcher) affects(event fsnotify.Event, in inputs) (bool, error) {
	if event.Op == fsnotify.Chmod {
		return false, nil // Indexers and scanners cause these all the time.
	}
	if info, err := os.Lstat(event.Name); err == nil && info.IsDir() {
		if !event.Has(fsnotify.Create) {
			return false, nil
		}
		return w.watchTree(event.Name, in)
	}
	return in.has(event.Name, false), nil
}
