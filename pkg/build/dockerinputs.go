package build

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

const separator = string(filepath.Separator)

// Inputs are the Dockerfile, its ignore files, and what those leave of the context.
func (d *Dockerfile) Inputs(context.Context, bool) Inputs {
	folder := absolute(d.Context)
	dockerfile := d.path(folder)
	ignoreFiles := []string{dockerfile + ".dockerignore", filepath.Join(folder, ".dockerignore")}
	inputs := Inputs{Files: append([]string{dockerfile}, ignoreFiles...), Trees: []string{folder}}

	ignored, err := patternmatcher.New(ignorePatterns(ignoreFiles))
	if err != nil {
		return inputs // The build reports the bad pattern.
	}
	inputs.Skips = func(path string, isFolder bool) bool {
		relative, _ := filepath.Rel(folder, path) // Both are absolute.
		if relative == "." {
			return false
		}
		matches, _ := ignored.MatchesOrParentMatches(relative)
		return matches && (!isFolder || !mayHoldException(ignored, relative))
	}
	return inputs
}

// ignorePatterns reads the first of the files that exists, as BuildKit does.
func ignorePatterns(paths []string) []string {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			continue
		}
		patterns, _ := ignorefile.ReadAll(file) // The build reports a bad file.
		_ = file.Close()
		return patterns
	}
	return nil
}

// mayHoldException reports whether a pattern that starts with ! could match something in an ignored folder.
func mayHoldException(ignored *patternmatcher.PatternMatcher, folder string) bool {
	for _, pattern := range ignored.Patterns() {
		if !pattern.Exclusion() {
			continue
		}
		first, _, isNested := strings.Cut(pattern.String(), separator)
		startsWithWildcard := isNested && strings.ContainsAny(first, "*?[")
		if startsWithWildcard || isWithin(folder, pattern.String()) || isWithin(first, folder) {
			return true
		}
	}
	return false
}

// isWithin reports whether a relative path is the folder, or lies in it.
func isWithin(folder, path string) bool {
	return path == folder || strings.HasPrefix(path, folder+separator)
}
