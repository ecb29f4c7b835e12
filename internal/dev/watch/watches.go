package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/pkg/event"
)

// watches are the system's watches. They are on folders and never on files, since an editor that saves by rename
// replaces the file.
type watches struct {
	notifier *notifier // Nil if the system has given none.
	// byInode has the folder that was last watched under each inode.
	byInode   map[uint64]*folder
	openFiles int             // How many the watches take, where they take any.
	said      map[string]bool // The reasons for polling that the user has been given.
}

// watchState is how changes in one folder are noticed.
type watchState struct {
	inode     uint64
	openFiles int
	isKnown   bool // The folder has been looked up under this inode.
	isRemote  bool
	isWatched bool
	isPolled  bool
}

func (w *Watcher) startWatching() {
	w.watches = watches{byInode: map[uint64]*folder{}, said: map[string]bool{}}
	source, err := w.system.notify()
	if err != nil {
		w.warnOfPolling(whyNoNotifier(err))
		return
	}
	w.watches.notifier = source
	w.background.Go(func() { w.receive(source) })
}

func (w *Watcher) stopWatching() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watches.notifier != nil {
		_ = w.watches.notifier.close() // Nothing depends on it any more.
		w.watches.notifier = nil
	}
}

// watch has a folder watched, or else polled. It adds the watch each time, since one can end without an event.
func (w *Watcher) watch(in *folder, stamp filestamp.Stamp) {
	openFiles := 0
	if w.system.openFiles > 0 {
		found, _ := os.ReadDir(in.path) // The listing that follows deals with a failure.
		openFiles = len(found) + 1
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if stamp.Kind == filestamp.Absent || stamp.Inode != in.watch.inode {
		w.unwatch(in)
	}
	if stamp.Kind == filestamp.Absent || len(in.views) == 0 {
		return
	}
	if !in.watch.isKnown {
		in.watch = watchState{inode: stamp.Inode, isKnown: true, isRemote: w.noteIfRemote(in)}
		w.watches.byInode[stamp.Inode] = in
	}
	in.watch.isPolled = false
	// A remote folder is watched too, since the writes of this machine do send events.
	if in.watch.isRemote || w.watches.notifier == nil {
		w.pollFor(in, nil)
	}
	if w.watches.notifier == nil || !w.reserve(in, openFiles) {
		return
	}
	in.watch.isWatched = true
	if err := w.watches.notifier.add(in.path); err != nil {
		w.removeWatch(in)
		w.pollFor(in, err)
	}
}

// reserve sets open files aside for a folder's watch, or else has the folder polled. The watches get at most half of
// the limit, so that builds and connections have the rest.
func (w *Watcher) reserve(in *folder, openFiles int) bool {
	w.watches.openFiles += openFiles - in.watch.openFiles
	in.watch.openFiles = openFiles
	if w.watches.openFiles <= w.system.openFiles/2 {
		return true
	}
	w.removeWatch(in)
	w.warnOfPolling(fmt.Sprintf("watching takes an open file for each file here, and the limit on open files is %d; "+
		"list the large folders in .dockerignore, or raise `ulimit -n`", w.system.openFiles))
	w.pollFor(in, nil)
	return false
}

// noteGrowth is for a folder that may have gained an entry, for which its watch has opened a file.
func (w *Watcher) noteGrowth(in *folder) {
	if w.system.openFiles > 0 && in.watch.isWatched {
		w.reserve(in, max(in.watch.openFiles, len(in.entries)+1))
	}
}

func (w *Watcher) removeWatch(in *folder) {
	if in.watch.isWatched && w.watches.notifier != nil {
		_ = w.watches.notifier.remove(in.path) // It may have ended by itself.
	}
	w.watches.openFiles -= in.watch.openFiles
	in.watch.isWatched, in.watch.openFiles = false, 0
}

// unwatch is for a folder that has been dropped, removed or replaced.
func (w *Watcher) unwatch(in *folder) {
	w.removeWatch(in)
	inode := in.watch.inode
	in.watch = watchState{}
	// inotify has one watch for each inode. If the folder has moved, its new name has just lost that watch too.
	switch heir := w.watches.byInode[inode]; {
	case heir == in:
		delete(w.watches.byInode, inode)
	case heir != nil && inode != 0:
		w.listAgain(heir)
	}
}

func (w *Watcher) noteIfRemote(in *folder) bool {
	kind := w.system.remoteKind(in.path)
	if kind != "" && !w.watches.said[kind] {
		w.watches.said[kind] = true
		event.Notef(w.ctx, "%s is on %s, which does not report every change, so devload polls it",
			hostpath.Shorten(in.path), kind)
	}
	return kind != ""
}

// pollFor has a folder polled until it is next listed. The error, if there is one, says why.
func (w *Watcher) pollFor(in *folder, err error) {
	in.watch.isPolled = true
	w.toPoll.add(in)
	switch {
	case err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
	case errors.Is(err, syscall.ENOSPC):
		w.warnOfPolling("the limit fs.inotify.max_user_watches is reached; " +
			"list the large folders in .dockerignore, or raise it with sysctl")
	case isOutOfFiles(err):
		w.warnOfPolling(whyOutOfFiles(err))
	default:
		if failed, hasPath := errors.AsType[*fs.PathError](err); hasPath {
			err = failed.Err // The same cause in another folder needs no second warning.
		}
		w.warnOfPolling("a folder cannot be watched: " + err.Error())
	}
}

func (w *Watcher) warnOfPolling(why string) {
	if !w.watches.said[why] {
		w.watches.said[why] = true
		event.Warnf(w.ctx, "devload polls for changes, which is slower, since %s", why)
	}
}

func isOutOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func whyOutOfFiles(err error) string {
	if errors.Is(err, syscall.EMFILE) {
		return "the limit on open files is reached; raise `ulimit -n`"
	}
	setting := "fs.file-max"
	if runtime.GOOS != "linux" {
		setting = "kern.maxfiles"
	}
	return "the limit " + setting + " is reached; raise it with sysctl"
}

// whyNoNotifier tries to open a file, since inotify gives one error for two limits.
func whyNoNotifier(err error) string {
	if !isOutOfFiles(err) {
		return "no folder can be watched: " + err.Error()
	}
	probe, probeErr := os.Open(os.DevNull)
	if probeErr == nil {
		defer probe.Close()
	}
	if probeErr == nil && runtime.GOOS == "linux" && errors.Is(err, syscall.EMFILE) {
		return "the limit fs.inotify.max_user_instances is reached; raise it with sysctl, and start devload again"
	}
	return whyOutOfFiles(err)
}
