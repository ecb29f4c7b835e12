package watch

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/internal/base/sleep"
)

// pace scales the pause between two passes to what a pass costs.
type pace struct {
	factor            time.Duration
	shortest, longest time.Duration
}

var (
	// lookPace and rootPace together keep an idle watcher at about 0.3% of a core.
	lookPace = pace{factor: 500, shortest: 2 * time.Second, longest: 10 * time.Minute}
	rootPace = pace{factor: 1000, shortest: 250 * time.Millisecond, longest: 2 * time.Second}
	// pollPace spends more, since a save waits for it.
	pollPace = pace{factor: 20, shortest: 300 * time.Millisecond, longest: 10 * time.Second}
)

func (p pace) after(cost time.Duration) time.Duration {
	return max(p.shortest, min(cost*p.factor, p.longest), cost) //nolint:durationcheck // The factor has no unit.
}

// request asks for a look.
type request struct {
	files *Files        // Nil means all.
	done  chan struct{} // It is closed after the look, unless it is nil.
}

func (w *Watcher) waitForLook(ctx context.Context, queue *inbox[request], f *Files) {
	done := make(chan struct{})
	queue.add(request{files: f, done: done})
	select {
	case <-done:
	case <-ctx.Done():
	case <-w.ctx.Done():
	}
}

// answer serves all requests with one look.
func (w *Watcher) answer(requests []request) {
	var wanted []*Files
	for _, each := range requests {
		if each.files == nil {
			wanted = w.allFiles()
			break
		}
		wanted = append(wanted, each.files)
	}
	w.look(wanted)
	for _, each := range requests {
		if each.done != nil {
			close(each.done)
		}
	}
}

func (w *Watcher) allFiles() []*Files {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.files))
}

// lookNowAndThen finds what sends no event, such as a write through a hard link that lies elsewhere.
func (w *Watcher) lookNowAndThen() {
	for pause := lookPace.shortest; sleep.For(w.ctx, pause) == nil; {
		began := time.Now()
		w.look(w.allFiles())
		pause = lookPace.after(time.Since(began))
	}
}

// look reads each folder of these Files once.
func (w *Watcher) look(wanted []*Files) {
	for _, f := range wanted {
		f.followLinks()
	}
	var waiting []*folder
	isPlanned := map[*folder]bool{}
	isWanted := func(v *view) bool { return slices.Contains(wanted, v.files) }
	plan := func(in *folder) {
		if !isPlanned[in] && slices.ContainsFunc(in.views, isWanted) {
			waiting, isPlanned[in] = append(waiting, in), true
		}
	}
	w.mu.Lock()
	for _, f := range wanted {
		for _, v := range f.views {
			plan(w.folders[v.root])
		}
	}
	w.mu.Unlock()
	for ; len(waiting) > 0 && w.ctx.Err() == nil; waiting = waiting[1:] {
		w.list(waiting[0], always)
		w.mu.Lock()
		for _, below := range w.foldersIn(waiting[0]) {
			plan(below)
		}
		w.mu.Unlock()
	}
}

// poll reads the folders whose events do not come. Reading one asks for the next poll, if it still needs that.
func (w *Watcher) poll(folders []*folder) {
	began := time.Now()
	for _, each := range folders {
		w.list(each, always)
	}
	_ = sleep.For(w.ctx, pollPace.after(time.Since(began))) // The inbox stops when the context ends.
}

// listAgain is for a folder that may have been replaced, so that its watch and those below it are gone.
func (w *Watcher) listAgain(in *folder) {
	in.isListed = false
	w.unlisted.add(in)
	for _, below := range w.foldersIn(in) {
		w.listAgain(below)
	}
}

func (w *Watcher) listNew(folders []*folder) {
	for _, each := range folders {
		w.list(each, onlyIfNew)
	}
}

// need says when list reads a folder.
type need int

const (
	always need = iota
	onlyIfNew
	// onlyIfOutdated is for a folder whose files may have come or gone unnoticed. A new view must know of each,
	// since its first build may read a file that is gone again by the next look.
	onlyIfOutdated
)

// list watches a folder, and then compares it with the snapshot. It takes the watcher's lock only where they differ.
func (w *Watcher) list(in *folder, when need) {
	in.listing.Lock()
	defer in.listing.Unlock()
	stamp, isNeeded := w.beginListing(in, when)
	if !isNeeded {
		return
	}
	w.watch(in, stamp)
	found, err := os.ReadDir(in.path)
	w.mu.Lock()
	in.isMissing = errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	if isOutOfFiles(err) {
		w.pollFor(in, err)
	}
	known := slices.Clone(in.entries)
	if len(known) == 0 {
		in.entries = make([]entry, 0, len(found))
	}
	w.mu.Unlock()

	check := func(name string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.check(in, name, noEvent)
	}
	for _, each := range known {
		if !w.isCurrent(in.path, each, found) {
			check(each.name)
		}
	}
	for _, each := range found {
		if _, isKnown := find(known, each.Name()); !isKnown {
			check(each.Name())
		}
	}
}

func (w *Watcher) beginListing(in *folder, when need) (_ filestamp.Stamp, isNeeded bool) {
	began := time.Now()
	stamp, _ := w.system.stampOf(in.path)
	w.mu.Lock()
	defer w.mu.Unlock()
	isOutdated := in.modified == 0 || in.modified != stamp.Modified
	isNeeded = !in.isListed || when == always || when == onlyIfOutdated && isOutdated
	if !isNeeded || len(in.views) == 0 || w.ctx.Err() != nil {
		return stamp, false
	}
	in.isListed, in.modified = true, stamp.Modified
	if stamp.SettlesAt().After(began) {
		in.modified = 0
	}
	return stamp, true
}

// isCurrent reports whether an entry is surely as on the disk.
func (w *Watcher) isCurrent(folder string, known entry, found []fs.DirEntry) bool {
	if known.isSkipped {
		at, exists := slices.BinarySearchFunc(found, known.name, func(e fs.DirEntry, name string) int {
			return strings.Compare(e.Name(), name)
		})
		return exists && filestamp.KindOf(found[at].Type()) == known.kind
	}
	stamp, _ := w.system.stampOf(filepath.Join(folder, known.name))
	now := w.entryOf(known.name, stamp)
	return now.isLike(known) && now.inode == known.inode && now.changed == known.changed && known.doubt != unsettled
}
