package link

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// triedVariable lists the programs that this process's ancestors have handed a command line to.
	// A script may hand it straight back, and must then be skipped.
	triedVariable = "DEVLOAD_HANDED_TO"
	// maxHandOvers ends a loop of scripts that have no real tool behind them.
	maxHandOvers = 8
	mainPackage  = "github.com/devload/devload/cmd/devload"
)

// Real is the real tool, which gets the command lines that devload does not run itself.
type Real struct {
	Path  string
	tried []string
}

// FindReal returns the first program of the tool's name on PATH that is not devload, and has not called devload.
// If all have, it returns the last, since a tool may run itself.
func (t Tool) FindReal() (Real, bool) {
	tried := filepath.SplitList(os.Getenv(triedVariable))
	programs := slices.DeleteFunc(t.onPath(), isDevload)
	if len(programs) == 0 || len(tried) >= maxHandOvers {
		return Real{}, false
	}
	path := programs[len(programs)-1]
	untried := slices.IndexFunc(programs, func(each string) bool { return !slices.Contains(tried, each) })
	if untried >= 0 {
		path = programs[untried]
	}
	return Real{Path: path, tried: append(tried, path)}, true
}

// onPath returns every program of the tool's name, in the order in which a shell would find them.
// Like os/exec, it does not search a folder that depends on the current one.
func (t Tool) onPath() (paths []string) {
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(folder, string(t)))
		if err == nil && filepath.IsAbs(folder) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (r Real) environment() []string {
	others := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, triedVariable+"=")
	})
	return append(others, triedVariable+"="+strings.Join(r.tried, string(filepath.ListSeparator)))
}

// isDevload is true of any release of devload, and of a link to one, even to one that is gone.
func isDevload(path string) bool {
	target, err := os.Readlink(path)
	if err == nil && strings.TrimSuffix(filepath.Base(target), ".exe") == "devload" {
		return true
	}
	if build, err := buildinfo.ReadFile(path); err == nil && build.Path == mainPackage {
		return true
	}
	self, err := os.Executable()
	return err == nil && isSameFile(path, self)
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
