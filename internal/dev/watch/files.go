package watch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/devload/devload/pkg/build"
)

// mostPaths bounds Saved and Quiet each, since a folder may change without end while nobody takes the changes.
const mostPaths = 10_000

// Changes are what has happened to some Files. The paths are absolute, sorted, and spelled as in the inputs.
// A folder stands for all that is in it.
type Changes struct {
	// Saved are the paths that call for a round. One state of a file is reported once, unless the file is too large
	// to compare and its stamp cannot show whether it was written again.
	Saved []string
	// Quiet are the paths that a build may read but that start no round: scratch files, git's folder,
	// devload's own output, and what the inputs mute.
	Quiet []string
	// Fleeting are the paths that would be in Saved, but were made and are gone again, such as a compiler's temporary
	// files. Only a build that ran meanwhile can have read them.
	Fleeting []string
	// IsPartial is true if there were too many paths to list, so that a patch build must look at every file.
	IsPartial bool
	At        time.Time // When the first of Saved was noticed.
}

// Files are the inputs of one image, or of anything else that depends on files.
type Files struct {
	watcher *Watcher
	changed chan struct{}

	// setting lets one call at a time change the fields below. Writing them takes the watcher's lock too.
	setting sync.Mutex
	inputs  []build.Inputs
	places  places
	views   []*view

	// mu guards the changes, and is never held while the disk is read.
	mu        sync.Mutex
	saved     map[string]fate
	quiet     map[string]bool
	isPartial bool
	at        time.Time
}

// fate is what has become of a path since the last Take.
type fate struct{ isMade, isGone bool }

// Watch follows the union of the inputs. It returns once a later change cannot be missed.
func (w *Watcher) Watch(inputs ...build.Inputs) *Files {
	f := &Files{watcher: w, changed: make(chan struct{}, 1), saved: map[string]fate{}, quiet: map[string]bool{}}
	w.mu.Lock()
	w.files[f] = true
	w.mu.Unlock()
	f.Set(inputs...)
	return f
}

// Set replaces the inputs, and keeps the changes that have not been taken. Files that come into view are no change.
// It is cheap if the inputs have the same paths and [build.Inputs.Rules] as before.
func (f *Files) Set(inputs ...build.Inputs) { f.SetSince(time.Time{}, inputs...) }

// SetSince is like Set, but a file that comes into view is a change if it may have been written after since.
func (f *Files) SetSince(since time.Time, inputs ...build.Inputs) {
	f.setting.Lock()
	defer f.setting.Unlock()
	f.set(since, slices.Clone(inputs), slices.EqualFunc(f.inputs, inputs, areAlike))
}

func areAlike(a, b build.Inputs) bool {
	hasNoRules := a.Skips == nil && a.Mutes == nil && b.Skips == nil && b.Mutes == nil
	return slices.Equal(a.Files, b.Files) && slices.Equal(a.Trees, b.Trees) &&
		(hasNoRules || a.Rules != "" && a.Rules == b.Rules)
}

// followLinks moves the views whose paths have come to lead elsewhere.
func (f *Files) followLinks() {
	f.setting.Lock()
	defer f.setting.Unlock()
	f.set(time.Time{}, f.inputs, true)
}

// set needs the setting lock. The old views stay until the new ones are complete, so that no change falls between them.
func (f *Files) set(since time.Time, inputs []build.Inputs, isAlike bool) {
	w, before, now := f.watcher, f.places, locate(inputs)
	if before.hasReplacedRoot(now) {
		defer f.LookSoon()
	}
	if isAlike && before.leadLike(now) {
		w.mu.Lock()
		defer w.mu.Unlock()
		f.places = now
		return
	}
	views := viewsOf(f, inputs, now, since)
	for _, each := range views {
		w.open(each)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, each := range views {
		each.isOpening = false
	}
	w.closeViews(f.views)
	f.inputs, f.places, f.views = inputs, now, views
	for _, path := range before.movedIn(now) {
		f.noteSaved(path, fate{})
	}
}

// Changed gets a signal when Take has something in Saved or Fleeting. Take clears the signal.
func (f *Files) Changed() <-chan struct{} { return f.changed }

// Take returns the changes since its last call. It never waits for the disk.
func (f *Files) Take() Changes {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.changed:
	default:
	}
	taken := Changes{Quiet: slices.Sorted(maps.Keys(f.quiet)), IsPartial: f.isPartial, At: f.at}
	for _, path := range slices.Sorted(maps.Keys(f.saved)) {
		// A partial list keeps them, since they may have crowded out a save.
		if each := f.saved[path]; each.isMade && each.isGone && len(f.saved) < mostPaths {
			taken.Fleeting = append(taken.Fleeting, path)
		} else {
			taken.Saved = append(taken.Saved, path)
		}
	}
	f.saved, f.quiet, f.isPartial, f.at = map[string]fate{}, map[string]bool{}, false, time.Time{}
	return taken
}

// noteSaved wins over noteQuiet, for a path that is in two inputs.
func (f *Files) noteSaved(path string, now fate) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.saved) == 0 {
		f.at = time.Now()
	}
	delete(f.quiet, path)
	earlier, isKnown := f.saved[path]
	switch {
	case isKnown:
		f.saved[path] = fate{isMade: earlier.isMade, isGone: now.isGone}
	case len(f.saved) < mostPaths:
		f.saved[path] = now
	default:
		f.isPartial = true
	}
	signal(f.changed)
}

func (f *Files) noteQuiet(path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, isSaved := f.saved[path]
	switch {
	case isSaved, f.quiet[path]:
	case len(f.quiet) < mostPaths:
		f.quiet[path] = true
	default:
		f.isPartial = true
	}
}

// Look compares all the files with the disk. Unless ctx ends first, Take then has each change made before the call.
func (f *Files) Look(ctx context.Context) { f.watcher.waitForLook(ctx, f.watcher.looksNow, f) }

// LookSoon asks for a look in the background. One look serves all who are waiting for it.
func (f *Files) LookSoon() { f.watcher.looksSoon.add(request{files: f}) }
