package standin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// triedVariable lists the programs that one command line has been handed to, after a digest of that line.
// A script or another copy of devload may hand it straight back, and must then be passed over.
const triedVariable = "DEVLOAD_HANDED_TO"

// Real is the program that a command line belongs to.
type Real struct {
	Path  string
	args  []string
	tried []string
}

// FindReal returns the first program of the tool's name on PATH that is not devload.
func (t Tool) FindReal(args []string) (Real, bool) {
	line := digest.FromString(fmt.Sprintf("%s %q", t, args)).Encoded()
	tried := filepath.SplitList(os.Getenv(triedVariable))
	if len(tried) == 0 || tried[0] != line {
		tried = []string{line}
	}
	for _, path := range t.onPath() {
		if !isDevload(path) && !slices.Contains(tried, path) {
			return Real{Path: path, args: args, tried: append(tried, path)}, true
		}
	}
	return Real{}, false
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

// isDevload is true of this very program, and of a link to any devload, even one that is gone.
func isDevload(path string) bool {
	target, err := os.Readlink(path)
	if err == nil && strings.TrimSuffix(filepath.Base(target), ".exe") == "devload" {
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
