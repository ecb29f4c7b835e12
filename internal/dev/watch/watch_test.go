//go:build unix

package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/pkg/build"
)

func TestEachKindOfChangeArrives(t *testing.T) {
	for edits, want := range map[string]string{
		"src/a=2":                         "src/a",
		"src/a~2":                         "src/a",
		"src/a:755":                       "src/a",
		"src:700":                         "src",
		"-src/a":                          "src/a",
		"empty/":                          "empty",
		"new/deep/c=1":                    "new new/deep new/deep/c",
		"-src/sub":                        "src/sub src/sub/b",
		"src/sub>../out":                  "src/sub src/sub/b",
		"src/sub>moved":                   "moved moved/b src/sub src/sub/b",
		"-src/sub src/sub=1":              "src/sub src/sub/b",
		"link@src/b":                      "link",
		"../draft=2 ../draft>src/a":       "src/a",
		"../in/deep/c=1 ../in>src/sub/in": "src/sub/in src/sub/in/deep src/sub/in/deep/c",
	} {
		t.Run(edits, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "src/a=1 src/sub/b=1 link@src/a")
			p.wantByEvent(p.watch(), edits, want)
		})
		t.Run(edits+" with no event", func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "src/a=1 src/sub/b=1 link@src/a")
			f := p.watch()
			p.losesEvents.Store(true)
			p.edit(edits)
			p.wantAfterLook(f, want, "")
			settle()
			p.wantAfterLook(f, "", "")
		})
	}
}

func TestAFolderIsWatchedAgainAfterItIsReplaced(t *testing.T) {
	for edits, file := range map[string]string{
		"-src src/sub/b=1":                  "src/sub/b",
		"src>lib":                           "lib/sub/b",
		"src>lib lib>src":                   "src/sub/b",
		"src>../old ../n/sub/b=1 ../n>src":  "src/sub/b",
		"-. src/sub/b=1":                    "src/sub/b",
		".>../old ../n/src/sub/b=1 ../n>./": "src/sub/b",
	} {
		for _, losesEvents := range []bool{false, true} {
			t.Run(fmt.Sprint(edits, losesEvents), func(t *testing.T) {
				t.Parallel()
				p := newProject(t, "src/sub/b=1")
				f := p.watch()
				p.losesEvents.Store(losesEvents)
				p.edit(edits)
				settle()
				p.losesEvents.Store(false)
				p.wantByEvent(f, file+"=22", file)
			})
		}
	}
}

func TestARootThatIsMadeAnewArrivesByItself(t *testing.T) {
	t.Parallel()
	p := newProject(t, "a=1")
	f := p.watch()
	p.wantByEvent(f, "-.", "a")
	p.wantByEvent(f, "b=1", "b")
	p.wantByEvent(p.watch(p.tree("../missing/so/far")), "../missing/so/far/c=1", "../missing/so/far/c")
}

func TestPathsBehindLinks(t *testing.T) {
	t.Parallel()
	p := newProject(t, "one/a=1 two/a=2 context@one shared/file=1 Dockerfile@shared/file")
	direct, linked := p.watch(p.tree("one")), p.watch(p.tree("context"))
	p.wantByEvent(linked, "one/a=11", "context/a")
	p.wantSoon(direct, "one/a")
	p.wantByEvent(linked, "context@two", "context")
	p.wantByEvent(linked, "one/a=111 two/a=22", "context/a")
	p.wantByEvent(p.watch(build.Inputs{Files: []string{p.path("Dockerfile")}}), "shared/file=2", "Dockerfile")
}

func TestAWriteThroughAHardLinkArrivesByItself(t *testing.T) {
	t.Parallel()
	p := newProject(t, "a=1")
	p.must(os.Link(p.path("a"), p.path("../outside")))
	f := p.watch()
	p.edit("../outside~2")
	p.wantSoon(f, "a")
}

func TestAnOverflowIsMadeUpFor(t *testing.T) {
	t.Parallel()
	p := newProject(t, "src/a=1")
	f := p.watch()
	p.losesEvents.Store(true)
	p.edit("src/new/page=1")
	settle()
	p.losesEvents.Store(false)
	began := time.Now()
	p.errors <- fsnotify.ErrEventOverflow
	p.wantSoon(f, "src/new src/new/page")
	p.edit("src/new/page=22")
	p.wantSoon(f, "src/new/page")
	if took := time.Since(began); took > lookPace.shortest*3/4 {
		t.Errorf("the saves took %s to arrive", took)
	}
}

func TestOnlyWhatTheBuildReadsIsAChange(t *testing.T) {
	t.Parallel()
	p := newProject(t, "src/lib/a.js=1 src/lib/a.css=1 docs/a=1 web/package.json=1")
	p.must(os.WriteFile(p.path(".dockerignore"), []byte("*\n!src/**/*.js\n"), 0o644))
	ignoring := p.watch(p.copying("COPY . /"))
	p.edit("src/lib/a.css=2 docs/a=2 src/empty/ server.log=1")
	p.wantAfterLook(ignoring, "", "")
	p.wantByEvent(ignoring, "src/lib>../out", "src/lib/a.js")

	p.edit("-.dockerignore")
	narrow := p.watch(p.copying("COPY */package.json /"))
	p.edit("server.log+=2 docs/a=3 new/ web/a=1")
	p.wantAfterLook(narrow, "", "")
	p.wantByEvent(narrow, "new/package.json=1", "new/package.json")
	p.wantByEvent(narrow, "linked@web", "linked")
}

func TestScratchFilesAndMutedOnesAreQuiet(t *testing.T) {
	t.Parallel()
	p := newProject(t, ".git/refs/main=1 cache/entry=1")
	inputs := p.tree(".")
	inputs.Mutes = func(path string, _ bool) bool { return strings.HasPrefix(path, p.path("cache")) }
	f, both := p.watch(inputs), p.watch(inputs, p.tree("cache"))
	p.edit(".git/refs/main=2 .a.swp=1 cache/entry=2")
	p.wantAfterLook(both, "cache/entry", ".a.swp .git/refs/main")
	select {
	case <-f.Changed():
		t.Error("quiet changes gave a signal")
	default:
	}
	p.wantAfterLook(f, "", ".a.swp .git/refs/main cache/entry")
}

func TestSetKeepsChangesAndFindsOnlyLaterOnes(t *testing.T) {
	t.Parallel()
	p := newProject(t, "a=1 old=1 late=1 lib/old=1 lib/late=1 gone/a=1 shared/old=1 shared/late=1")
	f := p.watch(p.copying("COPY a /"))
	p.watch(p.tree("shared"))
	p.edit("a=2")
	f.Look(t.Context())
	f.Set(p.copying("COPY a old /"))
	p.wantAfterLook(f, "a", "")

	settle()
	since := time.Now()
	p.edit("a=3 late=2 lib/late=2 shared/late=2 -gone/a")
	p.wantAfterLook(f, "a", "")
	f.SetSince(since, p.copying("COPY . /"))
	p.wantAfterLook(f, "gone late lib/late shared/late", "")

	f.Set(p.copying("COPY a /"))
	p.edit("late=33 lib/late=33")
	p.wantAfterLook(f, "", "")
}

func TestImagesShareOneSnapshot(t *testing.T) {
	t.Parallel()
	p := newProject(t, "src/a=1")
	var stamps, judged atomic.Int64
	p.system.stampOf = func(path string) (filestamp.Stamp, error) {
		if filepath.Base(path) == "a" {
			stamps.Add(1)
		}
		return filestamp.Of(path)
	}
	inputs := p.tree(".")
	inputs.Rules, inputs.Skips = "none", func(string, bool) bool { return judged.Add(1) < 0 }
	var all []*Files
	for range 20 {
		all = append(all, p.watch(inputs))
	}
	before := judged.Load()
	all[0].Set(inputs)
	all[0].Look(t.Context())
	if stamps.Load() > 3 || judged.Load() != before {
		t.Errorf("the file was read %d times, and the same rules were asked %d times more",
			stamps.Load(), judged.Load()-before)
	}
	p.edit("src/a=2")
	for _, each := range all {
		p.wantSoon(each, "src/a")
		each.Set()
	}
	p.eventually("the snapshot is empty", func() bool {
		return len(p.watcher.folders)+len(p.watcher.watches.byInode) == 0
	})
}

func TestANewViewKnowsAFileThatHasComeUnnoticed(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.watch()
	p.losesEvents.Store(true)
	p.edit("a=1")
	f := p.watch()
	p.edit("-a")
	p.wantAfterLook(f, "a", "")
}

func TestATreeThatAppearsReachesTheViewsAboveIt(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	outer, inner := p.watch(), p.watch(p.tree("lib/src"))
	p.losesEvents.Store(true)
	p.edit("lib/src/deep/a=1")
	p.wantAfterLook(inner, "lib/src/deep lib/src/deep/a", "")
	p.wantAfterLook(outer, "lib lib/src lib/src/deep lib/src/deep/a", "")
}

func TestAFileThatCameAndWentIsFleeting(t *testing.T) {
	t.Parallel()
	p := newProject(t, "old=1 back=1")
	f := p.watch()
	for _, edits := range []string{"temporary=1 kept=1 old=22 -back", "-temporary -old back=2"} {
		p.edit(edits)
		f.Look(t.Context())
	}
	if got := f.Take(); p.spell(got.Saved) != "back kept old" || p.spell(got.Fleeting) != "temporary" {
		t.Errorf("the changes are %+v", got)
	}
	f.Set()
	p.edit("kept=22")
	p.wantAfterLook(f, "", "")
}

func TestTooManyChangesArePartial(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	f := p.watch()
	for i := range mostPaths + 1 {
		f.noteQuiet(fmt.Sprint(i))
	}
	p.edit("a=1")
	f.Look(t.Context())
	if got := f.Take(); !got.IsPartial || len(got.Quiet) != mostPaths || p.spell(got.Saved) != "a" || got.At.IsZero() {
		t.Errorf("partial: %t, with %d quiet paths, and %q saved at %s",
			got.IsPartial, len(got.Quiet), got.Saved, got.At)
	}
	p.wantAfterLook(f, "", "")
}
