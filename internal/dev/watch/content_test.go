//go:build unix

package watch

import (
	"os"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/internal/base/filestamp"
)

// touch changes only the time of a file's last change, as setting an extended attribute does.
func (p *project) touch(name string) {
	p.t.Helper()
	p.must(os.Chmod(p.path(name), 0o644))
}

func (p *project) touchAndWait(name string) {
	p.t.Helper()
	p.touch(name)
	in := withoutLinks(p.folder)
	p.eventually("the touch is seen", func() bool { return p.watcher.folders[in].get(name).doubt == assumed })
}

func TestAnIndexersTouchIsNoChange(t *testing.T) {
	t.Parallel()
	p := newProject(t, "a=1")
	f := p.watch()
	p.touchAndWait("a")
	p.wantAfterLook(f, "", "")
}

func TestATouchWithNoEventCountsOnlyOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t, "a=1")
	f := p.watch()
	p.losesEvents.Store(true)
	for _, want := range []string{"a", "", ""} {
		p.touch("a")
		p.wantAfterLook(f, want, "")
		settle()
	}
	p.edit("a~2")
	p.wantAfterLook(f, "a", "")
}

// The event of the touch may be handled after an edit, whose own event comes later or never.
func TestATouchHidesNoEdit(t *testing.T) {
	for name, late := range map[string]fsnotify.Event{"write": {Op: fsnotify.Write}, "overflow": overflow} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "a=1")
			f := p.watch()
			p.losesEvents.Store(true)
			p.edit("a~2")
			path := withoutLinks(p.path("a"))
			if late != overflow {
				late.Name = path
			}
			p.watcher.handleEvents([]fsnotify.Event{{Name: path, Op: fsnotify.Chmod}, late})
			p.wantAfterLook(f, "a", "")
		})
	}
}

func TestTwoWritesInOneTickOfACoarseClockBothArrive(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	tick := time.Now().Truncate(time.Second).UnixNano()
	p.system.stampOf = func(path string) (filestamp.Stamp, error) {
		found, err := filestamp.Of(path)
		found.Modified, found.Changed = tick, tick
		return found, err
	}
	f := p.watch()
	p.losesEvents.Store(true)
	p.edit("a=1")
	p.wantAfterLook(f, "a", "")
	p.wantAfterLook(f, "", "")
	p.edit("a=2")
	p.wantSoon(f, "a")
}
