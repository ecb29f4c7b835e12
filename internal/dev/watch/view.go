package watch

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/pkg/build"
)

// view is the part of the snapshot that some Files see from one root: a tree, or single files of one folder.
// Its methods take the paths of the snapshot.
type view struct {
	files *Files
	root  string

	// spelled is the root of a tree as the inputs spell it.
	spelled      string
	skips, mutes func(path string, isFolder bool) bool
	// singles gives the spelling of each single file. It is nil for a tree.
	singles map[string]string

	// isOpening is true while the view's files are being found. Only those written after since are changes then,
	// and none if since is zero.
	isOpening bool
	since     time.Time
}

func viewsOf(f *Files, inputs []build.Inputs, at places, since time.Time) (views []*view) {
	byFolder := map[string]*view{}
	addSingle := func(path, spelled string) {
		folder := filepath.Dir(path)
		if byFolder[folder] == nil {
			byFolder[folder] = &view{
				files: f, root: folder, singles: map[string]string{}, isOpening: true, since: since,
			}
			views = append(views, byFolder[folder])
		}
		byFolder[folder].singles[path] = spelled
	}
	for _, each := range inputs {
		for _, tree := range each.Trees {
			views = append(views, &view{
				files: f, root: at.roots[tree].target, spelled: tree, skips: each.Skips, mutes: each.Mutes,
				isOpening: true, since: since,
			})
		}
		for _, file := range each.Files {
			// These two differ if the file is a link.
			addSingle(filepath.Join(at.roots[filepath.Dir(file)].target, filepath.Base(file)), file)
			addSingle(at.targets[file], file)
		}
	}
	return views
}

func (v *view) spell(path string) string {
	switch {
	case v.singles != nil:
		return v.singles[path]
	case v.spelled == v.root:
		return path
	}
	return filepath.Join(v.spelled, path[len(v.root):])
}

func (v *view) takes(path string, isFolder bool) bool {
	if v.singles != nil {
		return !isFolder && v.singles[path] != ""
	}
	return v.skips == nil || !v.skips(v.spell(path), isFolder)
}

// enters reports whether a folder may hold inputs.
func (v *view) enters(path string) bool { return v.takes(path, true) }

// tracks reports whether the snapshot needs the stamp of a path for this view.
func (v *view) tracks(path string, kind filestamp.Kind) bool {
	return v.hasInput(path, kind) || kind == filestamp.Folder && v.enters(path)
}

// hasInput reports whether a path is itself an input.
func (v *view) hasInput(path string, kind filestamp.Kind) bool {
	switch kind {
	case filestamp.Absent:
		return false
	case filestamp.Folder:
		return v.takes(path, false) && (v.singles != nil || v.enters(path))
	case filestamp.Link:
		return v.takes(path, false) || v.enters(path)
	default:
		return v.takes(path, false)
	}
}

// isDeaf reports whether nothing at all is a change to the view.
func (v *view) isDeaf() bool { return v.isOpening && v.since.IsZero() }

// minds reports whether a change matters to the view.
func (v *view) minds(c change) bool {
	if v.isDeaf() || v.isOpening && c.now.Kind != filestamp.Absent && !c.now.SettlesAt().After(v.since) {
		return false
	}
	// A new mode of a folder may reach the image even if the folder only leads to inputs.
	if c.before == filestamp.Folder && c.now.Kind == filestamp.Folder {
		return v.tracks(c.path, filestamp.Folder)
	}
	return v.hasInput(c.path, c.now.Kind) || c.before != c.now.Kind && v.hasInput(c.path, c.before)
}

// isQuiet reports whether a change starts no round. A file that the inputs name singly always starts one.
func (v *view) isQuiet(c change) bool {
	if v.singles != nil {
		return false
	}
	parts := strings.Split(c.path[len(v.root):], string(filepath.Separator))
	return slices.ContainsFunc(parts, hostpath.IsScratch) || v.mutes != nil && v.mutes(v.spell(c.path), c.isOfFolder())
}

// open brings a new view's files into the snapshot. It reads only the folders that no other view has read.
func (w *Watcher) open(v *view) {
	w.mu.Lock()
	top := w.folderAt(v.root)
	top.join(v)
	w.mu.Unlock()
	for waiting := []*folder{top}; len(waiting) > 0 && w.ctx.Err() == nil; waiting = waiting[1:] {
		w.list(waiting[0], onlyIfOutdated)
		w.mu.Lock()
		waiting = append(waiting, w.adopt(v, waiting[0])...)
		w.mu.Unlock()
	}
}

// adopt shows a view what the snapshot has in a folder. It returns the folders in it that the view enters.
func (w *Watcher) adopt(v *view, in *folder) (entered []*folder) {
	if !slices.Contains(in.views, v) {
		return nil // The folder has been removed meanwhile.
	}
	for _, known := range slices.Clone(in.entries) {
		if v.isDeaf() && !known.isSkipped && known.kind != filestamp.Folder {
			continue
		}
		path := filepath.Join(in.path, known.name)
		if known.kind == filestamp.Folder && v.enters(path) {
			below := w.folderAt(path)
			below.join(v)
			entered = append(entered, below)
		}
		switch {
		case known.isSkipped && v.tracks(path, known.kind):
			w.check(in, known.name, noEvent)
		case !known.isSkipped && !v.isDeaf() && v.hasInput(path, known.kind) && !v.wasInView(in, path, known.kind):
			now, _ := w.system.stampOf(path) // If it has just gone, that is a change too.
			c := change{path: path, now: now, isOutput: known.isOutput || w.output.isRedirectedTo(path)}
			w.tell([]*view{v}, c)
		}
	}
	return entered
}

// wasInView reports whether another view has been telling the same Files of a path.
func (v *view) wasInView(in *folder, path string, kind filestamp.Kind) bool {
	return slices.ContainsFunc(in.views, func(other *view) bool {
		return other != v && other.files == v.files && !other.isOpening && other.hasInput(path, kind)
	})
}

// spread takes a view into a folder that has appeared. The snapshot may have its files already, for a view whose root
// it is.
func (w *Watcher) spread(v *view, in *folder) {
	in.join(v)
	for _, below := range w.adopt(v, in) {
		w.spread(v, below)
	}
}

// closeViews also drops the folders that only these views have needed.
func (w *Watcher) closeViews(views []*view) {
	if len(views) == 0 {
		return
	}
	isClosed := map[*view]bool{}
	for _, each := range views {
		isClosed[each] = true
	}
	for _, in := range w.folders {
		w.leave(in, func(v *view) bool { return isClosed[v] })
	}
}
