package watch

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/internal/base/filestamp"
)

// noEvent is the cause of a check that a look asks for.
const noEvent fsnotify.Op = 0

// change is a difference between the snapshot and the disk.
type change struct {
	path     string
	before   filestamp.Kind
	now      filestamp.Stamp
	isOutput bool
}

func (c change) isOfFolder() bool {
	return c.now.Kind == filestamp.Folder || c.now.Kind == filestamp.Absent && c.before == filestamp.Folder
}

// inspection is one comparison of a path with the snapshot.
type inspection struct {
	in          *folder
	path        string
	cause       fsnotify.Op
	began       time.Time
	stamp       filestamp.Stamp
	before, now entry
}

// check brings one entry up to date, and tells the views of a change. It reads the disk under the watcher's lock,
// so an older state of a path never replaces a newer one.
func (w *Watcher) check(in *folder, name string, cause fsnotify.Op) {
	if len(in.views) == 0 {
		return // The folder has been dropped meanwhile.
	}
	i := &inspection{in: in, path: filepath.Join(in.path, name), cause: cause, began: time.Now(), before: in.get(name)}
	i.stamp, _ = w.system.stampOf(i.path) // What cannot be seen is absent for a build too.
	i.now = entry{name: name, kind: i.stamp.Kind, isSkipped: i.stamp.Kind != filestamp.Absent}
	if slices.ContainsFunc(in.views, func(v *view) bool { return v.tracks(i.path, i.stamp.Kind) }) {
		i.now = w.entryOf(name, i.stamp)
	}
	hasChanged := w.hasChanged(i)
	i.now.isOutput = i.before.isOutput
	if hasChanged {
		isHeard := slices.ContainsFunc(in.views, func(v *view) bool { return !v.isDeaf() })
		i.now.isOutput = isHeard && w.output.isIn(i)
	}
	w.noteIfUnsettled(i)
	in.put(i.now)
	w.noteGrowth(in)
	w.followFolder(i, hasChanged)
	if hasChanged {
		w.tell(in.views, change{path: i.path, before: i.before.kind, now: i.stamp, isOutput: i.now.isOutput})
	}
}

// followFolder lets the snapshot follow a folder that has come, gone or been replaced.
func (w *Watcher) followFolder(i *inspection, hasChanged bool) {
	below := w.folders[i.path]
	if i.now.kind != filestamp.Folder {
		if below != nil && i.before.kind == filestamp.Folder {
			w.vacate(below)
		}
		return
	}
	for _, v := range i.in.views {
		if (below == nil || !slices.Contains(below.views, v)) && v.enters(i.path) {
			below = w.folderAt(i.path)
			w.spread(v, below)
		}
	}
	switch {
	case below == nil:
	case !below.isListed:
		w.unlisted.add(below)
	case hasChanged || i.now.inode != i.before.inode:
		w.listAgain(below) // With a new mode it may have become readable.
	}
}

// tell passes a change on to the views that mind it.
func (w *Watcher) tell(views []*view, c change) {
	for _, v := range views {
		switch {
		case !v.minds(c):
		case c.isOutput || v.isQuiet(c) || w.output.isInCache(v, c):
			v.files.noteQuiet(v.spell(c.path))
		default:
			// To an opening view every path is new, though a build may have read it.
			isMade := c.before == filestamp.Absent && !v.isOpening
			v.files.noteSaved(v.spell(c.path), fate{isMade: isMade, isGone: c.now.Kind == filestamp.Absent})
		}
	}
}
