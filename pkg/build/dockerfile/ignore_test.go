package dockerfile

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tonistiigi/fsutil"
)

func TestIgnoreAgreesWithBuildKitsFilter(t *testing.T) {
	folder := t.TempDir()
	files := []string{"a.log", "main.go", "x/keep", "x/other", "x/deep/keep", "x/deep/b.go", "y/x/keep", "y/c.log"}
	for _, name := range files {
		file := filepath.Join(folder, name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		must(t, os.WriteFile(file, nil, 0o644))
	}
	for _, patterns := range []string{
		"*.log", "**/*.log", "x", "x !x/keep", "x !*/keep", "* !**/*.go", "* !**.go", "* !x/deep", "!x x/deep",
		"* !y/x/keep y", "**/x !x/keep x",
	} {
		ignore, err := NewIgnore(strings.Fields(patterns))
		must(t, err)
		sent := sentByBuildKit(t, folder, strings.Fields(patterns))
		for _, name := range files {
			if ignore.Skips(name, false) == sent[name] {
				t.Errorf("%s: Skips(%s) is %v, but so is whether BuildKit sends it", patterns, name, sent[name])
			}
			for above := path.Dir(name); sent[name] && above != Root; above = path.Dir(above) {
				if ignore.Skips(above, true) {
					t.Errorf("%s: the folder %s is skipped, though BuildKit sends %s", patterns, above, name)
				}
			}
		}
	}
}

func TestAnIgnoredFolderThatNoExceptionReachesIsSkipped(t *testing.T) {
	ignore, err := NewIgnore([]string{"x", "node_modules", "!x/deep/keep"})
	must(t, err)
	for name, want := range map[string]bool{"node_modules": true, "x/other": true, "x/deep": false, Root: false} {
		if got := ignore.Skips(name, true); got != want {
			t.Errorf("Skips(%s) is %v, want %v", name, got, want)
		}
	}
}

func sentByBuildKit(t *testing.T, folder string, patterns []string) map[string]bool {
	t.Helper()
	sent := map[string]bool{}
	must(t, fsutil.WalkDir(t.Context(), folder, &fsutil.FilterOpt{ExcludePatterns: patterns},
		func(name string, _ fs.DirEntry, err error) error {
			sent[filepath.ToSlash(name)] = true
			return err
		}))
	return sent
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
