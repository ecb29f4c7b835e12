//go:build unix

package watch

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

const patience = 20 * time.Second

// project is a folder with a watcher, on a system whose events can be lost.
type project struct {
	t       *testing.T
	folder  string
	system  system
	printed Printed
	watcher *Watcher

	losesEvents atomic.Bool
	errors      chan error

	mu   sync.Mutex
	said []string
}

func newProject(t *testing.T, edits string) *project {
	t.Helper()
	p := &project{t: t, folder: filepath.Join(t.TempDir(), "app"), system: thisSystem(), errors: make(chan error)}
	p.system.notify = p.lossyNotifier
	p.system.remoteKind = func(string) string { return "" }
	p.edit("./ " + edits)
	return p
}

func (p *project) lossyNotifier() (*notifier, error) {
	source, err := newNotifier()
	if err != nil {
		return nil, err
	}
	all, kept := source.events, make(chan fsnotify.Event)
	go func(errors <-chan error) {
		for err := range errors {
			p.t.Log(err)
		}
	}(source.errors)
	go func() {
		defer close(kept)
		for each := range all {
			if !p.losesEvents.Load() {
				kept <- each
			}
		}
	}()
	source.events, source.errors = kept, p.errors
	return source, nil
}

func (p *project) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *project) path(name string) string { return filepath.Join(p.folder, name) }

// edit takes words such as name=content, name+=content, name/ for a folder, -name, name:MODE, name@target for a link,
// old>new, and name~content for an edit that keeps the file's time.
func (p *project) edit(words string) {
	p.t.Helper()
	for word := range strings.FieldsSeq(words) {
		if name, isRemoved := strings.CutPrefix(word, "-"); isRemoved {
			p.must(os.RemoveAll(p.path(name)))
			continue
		}
		at := strings.IndexAny(word, "=+:@>~")
		if at < 0 {
			p.must(os.MkdirAll(p.path(word), 0o755))
			continue
		}
		file, rest := p.path(word[:at]), word[at+1:]
		p.must(os.MkdirAll(filepath.Dir(file), 0o755))
		switch word[at] {
		case '=':
			p.must(os.WriteFile(file, []byte(rest), 0o644))
		case '+':
			p.appendTo(word[:at], rest[1:])
		case ':':
			var mode fs.FileMode
			_, err := fmt.Sscanf(rest, "%o", &mode)
			p.must(cmp.Or(err, os.Chmod(file, mode)))
		case '@':
			p.must(cmp.Or(os.Symlink(rest, file+".swp"), os.Rename(file+".swp", file)))
		case '>':
			p.must(os.Rename(file, p.path(rest)))
		default:
			p.must(rewriteInPlace(file, rest))
		}
	}
}

func rewriteInPlace(path, content string) error {
	before, err := os.Stat(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return cmp.Or(err, file.Close(), os.Chtimes(path, time.Time{}, before.ModTime()))
}

func (p *project) appendTo(name, text string) {
	p.t.Helper()
	file, err := os.OpenFile(p.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	p.must(err)
	_, err = file.WriteString(text)
	p.must(cmp.Or(err, file.Close()))
}

// settle waits until the stamps of the files written so far can be trusted.
func settle() { time.Sleep(30 * time.Millisecond) }

// watch takes the whole folder if it is given no inputs.
func (p *project) watch(inputs ...build.Inputs) *Files {
	if p.watcher == nil {
		ctx := event.Listen(p.t.Context(), func(e event.Event) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.said = append(p.said, e.Text)
		})
		settle()
		p.watcher = start(ctx, Options{Printed: &p.printed}, p.system)
		p.t.Cleanup(p.watcher.Close)
	}
	if inputs == nil {
		inputs = []build.Inputs{p.tree(".")}
	}
	return p.watcher.Watch(inputs...)
}

func (p *project) tree(name string) build.Inputs { return build.Inputs{Trees: []string{p.path(name)}} }

// copying returns the inputs of a Dockerfile with these instructions.
func (p *project) copying(instructions string) build.Inputs {
	target := build.Target{Dockerfile: &build.Dockerfile{Context: p.folder, Inline: "FROM scratch\n" + instructions}}
	return target.InputsWith(p.t.Context(), build.Options{}, false)
}

func (p *project) spell(paths []string) string {
	var names []string
	for _, each := range paths {
		name, _ := filepath.Rel(p.folder, each)
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

// wantSoon waits until exactly these paths have been saved, with no look of the test's own.
func (p *project) wantSoon(f *Files, want string) {
	p.t.Helper()
	var saved []string
	for timeout := time.After(patience); p.spell(saved) != want; saved = append(saved, f.Take().Saved...) {
		select {
		case <-f.Changed():
		case <-timeout:
			p.t.Fatalf("the saved paths are %q, want %q", p.spell(saved), want)
		}
	}
}

// wantByEvent is like wantSoon, but fails if the change may have waited for a look.
func (p *project) wantByEvent(f *Files, edits, want string) {
	p.t.Helper()
	f.Look(p.t.Context())
	f.Take()
	began := time.Now()
	p.edit(edits)
	p.wantSoon(f, want)
	if took := time.Since(began); took > lookPace.shortest*3/4 {
		p.t.Errorf("%s took %s to arrive", edits, took)
	}
}

func (p *project) wantAfterLook(f *Files, saved, quiet string) {
	p.t.Helper()
	f.Look(p.t.Context())
	if got := f.Take(); p.spell(got.Saved) != saved || p.spell(got.Quiet) != quiet || got.IsPartial {
		p.t.Errorf("saved %q and quiet %q, want %q and %q; partial: %t",
			p.spell(got.Saved), p.spell(got.Quiet), saved, quiet, got.IsPartial)
	}
}

func (p *project) wantSaidOnce(text string) {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.said) != 1 || !strings.Contains(p.said[0], text) {
		p.t.Errorf("the watcher said %q, want one message with %q", p.said, text)
	}
}

// eventually waits for a condition on the watcher's state.
func (p *project) eventually(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		p.watcher.mu.Lock()
		isDone := holds()
		p.watcher.mu.Unlock()
		if isDone {
			return
		}
	}
	p.t.Fatalf("it never happened that %s", what)
}
