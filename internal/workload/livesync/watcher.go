package livesync

import (
	"fmt"
	"path"
	"slices"

	"github.com/devload/devload/pkg/build/patchbuild"
)

// moduleExtensions mark the files that Node.js loads, and that `node --watch` then watches one by one.
var moduleExtensions = []string{".js", ".cjs", ".mjs", ".ts", ".cts", ".mts", ".json"}

// removals are the paths that syncs have removed from one container.
type removals []string

func (r removals) with(entries []patchbuild.Entry) removals {
	for _, entry := range entries {
		if entry.Action == patchbuild.Remove && !r.covers(entry.Path) {
			r = append(r, entry.Path)
		}
	}
	return r
}

func (r removals) covers(name string) bool {
	return slices.ContainsFunc(r, func(removed string) bool { return patchbuild.IsWithin(removed, name) })
}

// checkWatcher refuses a save that would put a new file under a name that `node --watch` may be watching.
// That watcher stays with the file that it first found there, so it would miss every later save.
func checkWatcher(entries []patchbuild.Entry, removed removals) error {
	for _, entry := range entries {
		extension := path.Ext(entry.Path)
		switch {
		case entry.Action == patchbuild.Remove || entry.IsFolder:
		case extension == ".node":
			return fmt.Errorf("%s is a Node.js addon, which cannot be written in place", entry.Source)
		case slices.Contains(moduleExtensions, extension) && removed.covers(entry.Path):
			return fmt.Errorf("%s has come back, and a watcher of that file would miss its saves", entry.Source)
		}
	}
	return nil
}
