//go:build unix

package watch

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/pkg/build"
)

var (
	cases     = flag.Int("cases", 20, "how many random histories to try")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
)

// TestRandomChangesAreAllReported compares the reports with the contents of the files, which it reads by itself.
func TestRandomChangesAreAllReported(t *testing.T) {
	for i := range uint64(*cases) {
		t.Run(fmt.Sprint("seed ", *firstSeed+i), func(t *testing.T) {
			t.Parallel()
			h := newHistory(t, *firstSeed+i)
			for range 12 {
				h.round()
			}
		})
	}
}

type history struct {
	*project
	random   *rand.Rand
	watchers []*onlooker
	done     []string
}

// onlooker is one image's view, with what it has last seen.
type onlooker struct {
	files  *Files
	inputs build.Inputs
	seen   map[string]string
}

func newHistory(t *testing.T, seed uint64) *history {
	t.Helper()
	h := &history{project: newProject(t, "a/a/a=0 a/b=0 b/a=0 ../link@app"), random: rand.New(rand.NewPCG(seed, 0))}
	if seed%2 == 0 {
		h.system.stampOf = func(path string) (filestamp.Stamp, error) {
			const tick = int64(10 * time.Millisecond)
			found, err := filestamp.Of(path)
			found.Modified, found.Changed = found.Modified/tick*tick+1, found.Changed/tick*tick+1
			return found, err
		}
	}
	for range 3 {
		inputs := h.someInputs()
		h.watchers = append(h.watchers, &onlooker{files: h.watch(inputs), inputs: inputs, seen: contentsOf(inputs)})
	}
	return h
}

func (h *history) pick(choices ...string) string { return choices[h.random.IntN(len(choices))] }

func (h *history) someInputs() build.Inputs {
	inputs, skipped := h.tree(h.pick(".", ".", "../link", "a", "b/a")), h.pick("none", "a", "c")
	inputs.Rules, inputs.Skips = skipped, func(path string, _ bool) bool { return filepath.Base(path) == skipped }
	return inputs
}

func (h *history) somePath() string {
	var parts []string
	for range 1 + h.random.IntN(3) {
		parts = append(parts, h.pick("a", "a", "b", "c"))
	}
	return h.path(filepath.Join(parts...))
}

func (h *history) round() {
	isLossy := h.random.IntN(2) == 0
	for range 1 + h.random.IntN(8) {
		h.losesEvents.Store(isLossy && h.random.IntN(2) == 0)
		h.change()
		time.Sleep(time.Duration(h.random.IntN(3)) * 200 * time.Microsecond)
	}
	h.losesEvents.Store(false)
	if h.random.IntN(4) == 0 {
		h.errors <- fsnotify.ErrEventOverflow
	}
	for _, each := range h.watchers {
		each.files.Look(h.t.Context())
		h.compare(each)
		if h.random.IntN(6) == 0 {
			each.inputs = h.someInputs()
			each.files.Set(each.inputs)
			each.seen = contentsOf(each.inputs)
		}
	}
}

// change tries an operation, which may well fail. No link leads anywhere, so that none can be followed.
func (h *history) change() {
	path, other, content := h.somePath(), h.somePath(), fmt.Sprint(h.random.IntN(10))
	what := h.pick("write", "write", "write", "rewrite", "mkdir", "remove", "rename", "rename", "chmod", "touch",
		"link", "hard link", "move out", "move in", "new root")
	h.done = append(h.done, fmt.Sprint(what, " ", h.spell([]string{path}), " ", h.spell([]string{other})))
	outside := h.path("../outside")
	switch what {
	case "write":
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if info, err := os.Lstat(path); err != nil || info.Mode().IsRegular() {
			_ = os.WriteFile(path, []byte(content), 0o644)
		}
	case "rewrite":
		// The system never drops the event of a write and then sends that of the times, unless it says so.
		_ = rewriteInPlace(path, content)
		h.errors <- fsnotify.ErrEventOverflow
		h.watcher.waitForLook(h.t.Context(), h.watcher.looksNow, nil)
	case "mkdir":
		_ = os.MkdirAll(path, 0o755)
	case "remove":
		_ = os.RemoveAll(path)
	case "rename":
		_ = os.Rename(path, other)
	case "chmod":
		_ = os.Chmod(path, 0o700+fs.FileMode(h.random.IntN(8)))
	case "touch":
		_ = os.Lchown(path, os.Getuid(), -1)
	case "link":
		_ = os.Symlink("/nowhere/"+content, path)
	case "hard link":
		_ = os.Link(path, other)
	case "move out":
		_ = os.RemoveAll(outside)
		_ = os.Rename(path, outside)
	case "move in":
		_ = os.Rename(outside, path)
	default:
		h.edit("-. ./")
	}
}

func (h *history) compare(o *onlooker) {
	taken, now := o.files.Take(), contentsOf(o.inputs)
	for _, path := range slices.Concat(slices.Collect(maps.Keys(now)), slices.Collect(maps.Keys(o.seen))) {
		covers := func(saved string) bool { return hostpath.IsWithin(saved, path) }
		if now[path] != o.seen[path] && !slices.ContainsFunc(taken.Saved, covers) {
			h.t.Fatalf("%s went from %q to %q, but the changes are %q, after:\n%s",
				path, o.seen[path], now[path], taken.Saved, strings.Join(h.done, "\n"))
		}
	}
	o.seen = now
}

// contentsOf describes each path that a build would get.
func contentsOf(inputs build.Inputs) map[string]string {
	contents := map[string]string{}
	var read func(folder string)
	read = func(folder string) {
		entries, _ := os.ReadDir(folder)
		for _, each := range entries {
			path := filepath.Join(folder, each.Name())
			if inputs.Skips(path, each.IsDir()) {
				continue
			}
			info, _ := each.Info()
			content, _ := os.ReadFile(path)
			target, _ := os.Readlink(path)
			contents[path] = fmt.Sprint(info.Mode(), " ", string(content), target)
			if each.IsDir() {
				read(path)
			}
		}
	}
	read(inputs.Trees[0])
	return contents
}
