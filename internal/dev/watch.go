package dev

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/internal/base/hostpath"
)

// usualMode is the mode of most files, so it is not stored.
const usualMode fs.FileMode = 0o644

// watcher watches folders and never files, since an editor that saves by rename replaces the file.
type watcher struct {
	*fsnotify.Watcher
	// roots are the folders in which watching starts, as they were then. Nil means that one is not there.
	// Nothing watches the folders above them, so they are polled.
	roots map[string]fs.FileInfo
	// modes distinguish a chmod from other changes of attributes, which indexers and scanners make all the time.
	// They are kept by a hash of the path, since a project may have a hundred thousand.
	modes map[uint64]fs.FileMode
	seed  maphash.Seed
}

func newWatcher() (*watcher, error) {
	events, err := fsnotify.NewWatcher()
	return &watcher{
		Watcher: events, roots: map[string]fs.FileInfo{}, modes: map[uint64]fs.FileMode{}, seed: maphash.MakeSeed(),
	}, err
}

func (w *watcher) watchInputs(in inputs) error {
	for _, root := range in.roots() {
		if _, isKnown := w.roots[root]; !isKnown {
			w.roots[root] = statFolder(root)
		}
	}
	for _, file := range in.files {
		if err := w.add(filepath.Dir(file)); err != nil {
			return err
		}
		if info, err := os.Lstat(file); err == nil {
			w.rememberMode(file, info)
		}
	}
	for _, tree := range in.trees {
		if _, err := w.watchTree(tree, in); err != nil {
			return err
		}
	}
	return nil
}

// statFolder returns nil if the folder is not there.
func statFolder(path string) fs.FileInfo {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	return info
}

// newRoots returns the roots that have been made, or made anew, since the last call. Their watches are gone.
func (w *watcher) newRoots() (made []string) {
	for root, before := range w.roots {
		now := statFolder(root)
		if now != nil && (before == nil || !os.SameFile(before, now)) {
			made = append(made, root)
		}
		w.roots[root] = now
	}
	return made
}

func (w *watcher) add(folder string) error {
	err := w.Add(folder)
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("watch %s: there are too many folders to watch; "+
			"list the large ones in .dockerignore, or raise fs.inotify.max_user_watches", folder)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR):
		return nil
	default:
		return err
	}
}

// watchTree watches the folders of a tree, and reports whether they hold an input.
// That matters for a new folder, since a file that arrives there before the watch causes no event.
func (w *watcher) watchTree(tree string, in inputs) (holdsInput bool, err error) {
	err = fs.WalkDir(os.DirFS(tree), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(tree, name)
		if err != nil {
			return nil //nolint:nilerr // The entry has been removed meanwhile, or may not be read.
		}
		isInput := in.has(path, entry.IsDir())
		if !isInput && entry.IsDir() {
			return fs.SkipDir
		}
		if !isInput {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			w.rememberMode(path, info)
		}
		if entry.IsDir() {
			return w.add(path)
		}
		holdsInput = true
		return nil
	})
	return holdsInput, err
}

// rememberMode reports whether the mode has changed.
func (w *watcher) rememberMode(path string, info fs.FileInfo) (hasChanged bool) {
	key := maphash.String(w.seed, path)
	before, isUnusual := w.modes[key]
	if !isUnusual {
		before = usualMode
	}
	w.modes[key] = info.Mode()
	if info.Mode() == usualMode {
		delete(w.modes, key)
	}
	return info.Mode() != before
}

// isChange brings the watcher up to date with an event, and reports whether that can matter to any build.
func (w *watcher) isChange(event fsnotify.Event) bool {
	if _, isRoot := w.roots[event.Name]; isRoot && event.Has(fsnotify.Remove|fsnotify.Rename) {
		w.roots[event.Name] = nil // A new folder may get the same inode, and be mistaken for the old one.
	}
	if event.Has(fsnotify.Rename) && w.modes[maphash.String(w.seed, event.Name)].IsDir() {
		w.dropWatchesIn(event.Name)
	}
	info, err := os.Lstat(event.Name)
	if err != nil {
		delete(w.modes, maphash.String(w.seed, event.Name))
		return event.Op != fsnotify.Chmod
	}
	hasNewMode := w.rememberMode(event.Name, info)
	return event.Op != fsnotify.Chmod || hasNewMode
}

// dropWatchesIn is for a folder that was moved. The watches in it would go on under their old paths.
func (w *watcher) dropWatchesIn(folder string) {
	for _, watched := range w.WatchList() {
		if hostpath.IsWithin(folder, watched) {
			_ = w.Remove(watched) // It may have ended by itself.
		}
	}
}

// affects reports whether a change is one of the inputs, and watches a folder that is new or has become readable.
func (w *watcher) affects(event fsnotify.Event, in inputs) (bool, error) {
	info, _ := os.Lstat(event.Name) // What is gone counts as a file.
	if info == nil || !info.IsDir() {
		return in.has(event.Name, false), nil
	}
	if !event.Has(fsnotify.Create | fsnotify.Chmod) {
		return false, nil
	}
	holdsInput, err := w.watchTree(event.Name, in)
	return holdsInput || event.Has(fsnotify.Chmod) && in.has(event.Name, true), err
}
