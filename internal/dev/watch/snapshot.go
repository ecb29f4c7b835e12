package watch

import (
	"hash/maphash"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/base/filestamp"
)

// folder is what the snapshot knows of one folder. It exists while a view needs it.
// So a root is there even while the disk lacks it.
type folder struct {
	path    string
	views   []*view
	entries []entry // Sorted by name. A map would take twice the memory.
	// contents has a hash of each file whose stamp has once left a doubt, by its name.
	contents map[string]uint64

	listing   sync.Mutex // It is held while the folder is read, and is taken before the watcher's lock.
	isListed  bool
	modified  int64 // The folder's time when it was listed, or zero if that had not settled.
	isMissing bool
	watch     watchState
}

// entry is a name with a digest of its stamp. It is small, since a project may have a hundred thousand.
type entry struct {
	name    string
	size    int64
	inode   uint32 // Its low bits.
	rest    uint32 // A hash of the mode and the time of the last write.
	changed uint32 // The low bits of the time of the last change, which also follows a file's attributes.
	kind    filestamp.Kind

	// isSkipped is true if no view tracks the path. The entry then has only a kind, and spares a look the rules.
	isSkipped bool
	doubt     doubt
	isOutput  bool // The file is a log of devload's own output.
}

// entryOf leaves out the size and times of what has no content. A folder's only follow its entries.
func (w *Watcher) entryOf(name string, stamp filestamp.Stamp) entry {
	made := entry{name: name, kind: stamp.Kind, inode: uint32(stamp.Inode)}
	rest := [2]int64{int64(stamp.Mode)}
	if made.hasContent() {
		made.size, made.changed, rest[1] = stamp.Size, uint32(stamp.Changed), stamp.Modified
	}
	made.rest = uint32(maphash.Comparable(w.seed, rest))
	return made
}

func (e entry) hasContent() bool { return e.kind == filestamp.File || e.kind == filestamp.Link }

// isLike compares all but the time of the last change.
func (e entry) isLike(other entry) bool {
	return e.kind == other.kind && e.isSkipped == other.isSkipped && e.size == other.size && e.rest == other.rest &&
		(e.inode == other.inode || !e.hasContent())
}

func find(entries []entry, name string) (index int, exists bool) {
	byName := func(e entry, name string) int { return strings.Compare(e.name, name) }
	return slices.BinarySearchFunc(entries, name, byName)
}

// get returns an entry of the kind Absent for a name that the folder lacks.
func (f *folder) get(name string) entry {
	if at, exists := find(f.entries, name); exists {
		return f.entries[at]
	}
	return entry{name: name}
}

func (f *folder) put(now entry) {
	at, exists := find(f.entries, now.name)
	switch {
	case exists && now.kind == filestamp.Absent:
		f.entries = slices.Delete(f.entries, at, at+1)
	case exists:
		now.name = f.entries[at].name
		f.entries[at] = now
	case now.kind != filestamp.Absent:
		now.name = strings.Clone(now.name) // It may be the end of a long path.
		f.entries = slices.Insert(f.entries, at, now)
	}
}

func (f *folder) join(v *view) {
	if !slices.Contains(f.views, v) {
		f.views = append(f.views, v)
	}
}

// folderAt adds the folder to the snapshot if that lacks it. The caller must have a view join it.
func (w *Watcher) folderAt(path string) *folder {
	if w.folders[path] == nil {
		w.folders[path] = &folder{path: path}
	}
	return w.folders[path]
}

// foldersIn returns those that the snapshot has directly in a folder.
func (w *Watcher) foldersIn(in *folder) (found []*folder) {
	for _, each := range in.entries {
		if each.kind != filestamp.Folder {
			continue
		}
		if below := w.folders[filepath.Join(in.path, each.name)]; below != nil {
			found = append(found, below)
		}
	}
	return found
}

// leave takes some views out of a folder, and drops the folder with its last view.
func (w *Watcher) leave(in *folder, isLeaving func(*view) bool) {
	in.views = slices.DeleteFunc(in.views, isLeaving)
	if len(in.views) == 0 {
		w.unwatch(in)
		delete(w.folders, in.path)
	}
}

// vacate reports all that was in a folder as removed.
func (w *Watcher) vacate(in *folder) {
	for _, below := range w.foldersIn(in) {
		w.vacate(below)
	}
	for _, each := range in.entries {
		if !each.isSkipped {
			w.tell(in.views, change{path: filepath.Join(in.path, each.name), before: each.kind})
		}
	}
	in.entries, in.contents, in.isMissing = nil, nil, true
	w.unwatch(in)
	w.leave(in, func(v *view) bool { return v.root != in.path })
}
