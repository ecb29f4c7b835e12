package skaffoldfile

import (
	"cmp"
	"math"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/devload/devload/internal/project/spec"
)

// skaffold's patterns differ from those of .dockerignore. They have no exceptions, a pattern that matches a folder does
// not match what is in it, and ** crosses folders only where it stands alone between slashes.

// globs are skaffold's patterns. Each is split at its slashes.
type globs struct {
	folder   string
	patterns [][]string
}

func newGlobs(folder string, written []string) globs {
	made := globs{folder: folder}
	for _, each := range expandBraces(written...) {
		if relative, err := filepath.Rel(folder, each); err == nil {
			each = relative
		}
		made.patterns = append(made.patterns, partsOf(each))
	}
	return made
}

func partsOf(relative string) []string {
	if clean := filepath.Clean(relative); clean != "." {
		return strings.Split(filepath.ToSlash(clean), "/")
	}
	return nil
}

// roots returns the paths that hold all that the patterns can match. They start at the folder.
func (g globs) roots() (roots []string) {
	for _, each := range g.patterns {
		roots = append(roots, spec.WithoutWildcards(filepath.Join(each...)))
	}
	return roots
}

func (g globs) matches(path string) bool { return g.match(path, false) }

// mayMatchIn reports whether a pattern may match something below a folder.
func (g globs) mayMatchIn(folder string) bool { return g.match(folder, true) }

// covers reports whether a pattern matches a path or a folder above it.
func (g globs) covers(path string) bool {
	return g.matches(path) || path != filepath.Dir(path) && g.covers(filepath.Dir(path))
}

func (g globs) match(path string, isStart bool) bool {
	relative, err := filepath.Rel(g.folder, path)
	parts := partsOf(relative)
	isMatch := func(pattern []string) bool { return match(pattern, parts, isStart) }
	return err == nil && slices.ContainsFunc(g.patterns, isMatch)
}

// match reports whether the parts match a pattern, or with isStart, whether a longer path may.
// No wildcard matches "..".
func match(pattern, parts []string, isStart bool) bool {
	switch {
	case len(parts) == 0:
		return isStart == (len(pattern) > 0)
	case len(pattern) == 0, parts[0] == ".." && pattern[0] != "..":
		return false
	case pattern[0] == "**":
		return match(pattern[1:], parts, isStart) || match(pattern, parts[1:], isStart) ||
			len(pattern) == 1 && !isStart
	}
	matches, _ := path.Match(pattern[0], parts[0]) // A bad pattern matches nothing.
	return matches && match(pattern[1:], parts[1:], isStart)
}

var stars = regexp.MustCompile(`\*{2,}`)

// withPlainStars gives ** the meaning of * where it does not stand alone.
func withPlainStars(pattern string) string {
	parts := strings.Split(pattern, "/")
	for at, part := range parts {
		if part != "**" {
			parts[at] = stars.ReplaceAllString(part, "*")
		}
	}
	return strings.Join(parts, "/")
}

// asInIgnoreFile rewrites skaffold's patterns so that they take the same files by the rules of .dockerignore.
// A pattern that may well match a folder gets an exception for what is in that. Since a later pattern wins there,
// the deeper ones come later.
func asInIgnoreFile(patterns []string) (rewritten []string) {
	mayMatchFolder := func(pattern string) bool {
		return !strings.Contains(pattern, "**") && (path.Ext(pattern) == "" || strings.HasSuffix(pattern, "*"))
	}
	depth := func(pattern string) int {
		if !mayMatchFolder(pattern) {
			return math.MaxInt
		}
		return len(partsOf(pattern))
	}
	for _, each := range slices.SortedStableFunc(slices.Values(patterns), func(a, b string) int {
		return cmp.Compare(depth(a), depth(b))
	}) {
		rewritten = append(rewritten, each)
		if mayMatchFolder(each) {
			rewritten = append(rewritten, "!"+path.Join(each, "*"))
		}
	}
	return rewritten
}
