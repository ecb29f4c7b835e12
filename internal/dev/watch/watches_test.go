//go:build unix

package watch

import (
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
)

func TestWhereEventsDoNotComeFoldersArePolled(t *testing.T) {
	failingAdd := func(err error) func(*project) {
		return func(p *project) {
			p.system.notify = func() (*notifier, error) {
				source, madeErr := p.lossyNotifier()
				if madeErr == nil {
					source.add = func(string) error { return err }
				}
				return source, madeErr
			}
		}
	}
	cases := map[string]func(*project){
		"is on NFS":                   func(p *project) { p.system.remoteKind = func(string) string { return "NFS" } },
		"fs.inotify.max_user_watches": failingAdd(syscall.ENOSPC),
		"the limit on open files":     failingAdd(syscall.EMFILE),
		"cannot be watched":           failingAdd(syscall.EINVAL),
	}
	if runtime.GOOS == "linux" {
		cases["fs.inotify.max_user_instances"] = func(p *project) {
			p.system.notify = func() (*notifier, error) { return nil, fmt.Errorf("inotify: %w", syscall.EMFILE) }
		}
	}
	for message, spoil := range cases {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "src/a=1 lib/a=1")
			p.losesEvents.Store(true)
			spoil(p)
			f := p.watch()
			for _, content := range []string{"2", "33"} {
				p.wantByEvent(f, "src/a="+content, "src/a")
			}
			p.wantByEvent(f, "new/a=1", "new new/a")
			p.wantByEvent(f, "new/a=22", "new/a")
			p.wantSaidOnce(message)
		})
	}
}

func TestWatchesLeaveHalfOfTheOpenFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t, "small/a=1 large/a=1 large/b=1 large/c=1 large/d=1 large/e=1 large/f=1")
	p.system.openFiles = 20
	var watched sync.Map
	p.system.notify = func() (*notifier, error) {
		source, err := p.lossyNotifier()
		if err != nil {
			return nil, err
		}
		add, remove := source.add, source.remove
		source.add = func(folder string) error { watched.Store(filepath.Base(folder), true); return add(folder) }
		source.remove = func(folder string) error { watched.Delete(filepath.Base(folder)); return remove(folder) }
		return source, nil
	}
	isWatched := func(name string) bool { _, exists := watched.Load(name); return exists }
	p.edit("large/g=1")
	f := p.watch()
	if isWatched("large") || !isWatched("small") {
		t.Errorf("the large folder is watched: %t; the small one: %t", isWatched("large"), isWatched("small"))
	}
	p.wantByEvent(f, "large/a=22", "large/a")
	p.wantSaidOnce("the limit on open files is 20")

	p.wantByEvent(f, "small/b=1 small/c=1 small/d=1 small/e=1 small/f=1 small/g=1",
		"small/b small/c small/d small/e small/f small/g")
	if isWatched("small") {
		t.Error("the folder that has grown is still watched")
	}
	p.wantByEvent(f, "small/a=22", "small/a")
}
