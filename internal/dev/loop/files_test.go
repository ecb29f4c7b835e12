package loop

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/devload/devload/internal/dev/watch"
	"github.com/devload/devload/pkg/build"
)

// fakeFiles watches the world's disk. It finds a change that had no event only when it is asked to look.
// The world's lock guards it.
type fakeFiles struct {
	world   *world
	inputs  []build.Inputs
	known   map[string]string
	changes watch.Changes
	signal  chan struct{}
}

func (w *world) Watch() Files {
	files := &fakeFiles{world: w, known: map[string]string{}, signal: make(chan struct{}, 1)}
	w.locked(func() { w.watched = append(w.watched, files) })
	return files
}

func (f *fakeFiles) covers(file string) bool {
	return slices.ContainsFunc(f.inputs, func(each build.Inputs) bool {
		return slices.Contains(each.Files, file) || slices.Contains(each.Trees, path.Dir(file)) ||
			slices.Contains(each.Trees, file)
	})
}

func (f *fakeFiles) differs(file string) bool {
	return f.covers(file) && f.known[file] != f.world.disk[file]
}

func (f *fakeFiles) everyPath() []string {
	return slices.Concat(slices.Sorted(maps.Keys(f.known)), slices.Sorted(maps.Keys(f.world.disk)))
}

// isAhead reports whether the disk has a change that the loop has yet to take.
func (f *fakeFiles) isAhead() bool {
	return len(f.changes.Saved)+len(f.changes.Fleeting) > 0 || slices.ContainsFunc(f.everyPath(), f.differs)
}

// hear takes an event. If it shows no difference, the file has come and gone.
func (f *fakeFiles) hear(file string) {
	if f.covers(file) && !f.differs(file) {
		f.changes.Fleeting = append(f.changes.Fleeting, file)
		f.wake()
	}
	f.compare(file)
}

func (f *fakeFiles) compare(file string) {
	if !f.differs(file) {
		return
	}
	f.known[file] = f.world.disk[file]
	if len(f.changes.Saved) == 0 {
		f.changes.At = time.Now()
	}
	if !slices.Contains(f.changes.Saved, file) {
		f.changes.Saved = append(f.changes.Saved, file)
	}
	f.wake()
}

func (f *fakeFiles) wake() {
	select {
	case f.signal <- struct{}{}:
	default:
	}
}

func (f *fakeFiles) Set(inputs ...build.Inputs) {
	f.world.locked(func() {
		for file, content := range f.world.disk {
			if !f.covers(file) {
				f.known[file] = content
			}
		}
		f.inputs = inputs
	})
}

func (f *fakeFiles) SetSince(_ time.Time, inputs ...build.Inputs) { f.Set(inputs...) }

func (f *fakeFiles) Changed() <-chan struct{} { return f.signal }

func (f *fakeFiles) Take() (changes watch.Changes) {
	f.world.locked(func() { changes, f.changes = f.changes, watch.Changes{} })
	return changes
}

func (f *fakeFiles) Look(context.Context) {
	f.world.locked(func() {
		for _, file := range f.everyPath() {
			f.compare(file)
		}
	})
}

func (f *fakeFiles) LookSoon() {
	time.AfterFunc(30*time.Millisecond, func() { f.Look(f.world.ctx) })
}
