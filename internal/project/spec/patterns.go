package spec

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/patternmatcher"

	"github.com/devload/devload/internal/base/hostpath"
)

// Patterns are written as in .dockerignore, and start at a folder. Their methods take absolute paths,
// and may be called from any goroutine.
type Patterns struct {
	folder     string
	exceptions []string

	mu sync.Mutex // A matcher compiles its patterns on first use.
	// outside has the patterns that lead out of the folder. They are kept apart so that a wildcard never matches "..".
	inside, outside *patternmatcher.PatternMatcher
}

// NewPatterns also takes a dot for all of the folder, and patterns that are absolute or lead out of it.
// If one cannot be read, the patterns match nothing.
func NewPatterns(folder string, written []string) *Patterns {
	patterns := &Patterns{folder: folder}
	var inside, outside []string
	for _, each := range written {
		pattern, isException := strings.CutPrefix(strings.TrimSpace(each), "!")
		if relative, err := filepath.Rel(folder, pattern); err == nil {
			pattern = relative
		}
		if pattern != "" && filepath.Clean(pattern) == "." {
			pattern = "**"
		}
		list := &inside
		if !filepath.IsLocal(WithoutWildcards(pattern)) {
			list = &outside
		}
		if isException {
			patterns.exceptions = append(patterns.exceptions, pattern)
			pattern = "!" + pattern
		}
		*list = append(*list, pattern)
	}
	patterns.inside, _ = patternmatcher.New(inside)
	patterns.outside, _ = patternmatcher.New(outside)
	return patterns
}

// Matches reports whether the patterns take a path, or a folder above it.
func (p *Patterns) Matches(path string) bool {
	relative, err := filepath.Rel(p.folder, path)
	matcher := p.inside
	if !filepath.IsLocal(relative) {
		matcher = p.outside
	}
	if err != nil || relative == "." || matcher == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	matches, _ := matcher.MatchesOrParentMatches(relative)
	return matches
}

// Covers is like Matches, but returns false for a folder in which an exception could apply.
func (p *Patterns) Covers(path string, isFolder bool) bool {
	mayApply := func(exception string) bool {
		root := filepath.Join(p.folder, WithoutWildcards(exception))
		return hostpath.IsWithin(root, path) || hostpath.IsWithin(path, root)
	}
	return p.Matches(path) && (!isFolder || !slices.ContainsFunc(p.exceptions, mayApply))
}

// WithoutWildcards returns the path that holds all that a pattern can match.
func WithoutWildcards(pattern string) string {
	for strings.ContainsAny(pattern, "*?[") {
		pattern = filepath.Dir(pattern)
	}
	return pattern
}
