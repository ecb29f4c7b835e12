package dev

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/pkg/build"
)

// inputs are the files that an image is built from. All paths are absolute.
type inputs struct {
	files []string
	trees []string
	// skips reports whether a path in one of the trees, or for a folder all that is in it, has no bearing.
	skips func(path string, isFolder bool) bool
	// selfChanging marks a build that may write among its own inputs.
	selfChanging bool
}

func (in inputs) has(path string, isFolder bool) bool {
	return slices.Contains(in.files, path) || slices.ContainsFunc(in.trees, func(tree string) bool { return within(tree, path) }) &&
		!isScratchFile(path) && !in.skips(path, isFolder)
}

func within(tree, path string) bool {
	return path == tree || strings.HasPrefix(path, strings.TrimSuffix(tree, string(filepath.Separator))+string(filepath.Separator))
}

// isScratchFile tells git's folder and the files that editors keep beside the real ones.
func isScratchFile(path string) bool {
	name := filepath.Base(path)
	return name == ".git" || name == "4913" || name == ".DS_Store" || strings.HasPrefix(name, ".#") || strings.HasSuffix(name, "~") ||
		slices.Contains([]string{".swp", ".swx", ".swo"}, filepath.Ext(name)) || strings.Contains(name, "___jb_")
}

// inputsOf casts a wider net after a failed build, which may have been for want of a file.
func inputsOf(ctx context.Context, target build.Target, failed bool) inputs {
	switch w := target.Wasm; {
	case target.Dockerfile != nil:
		return dockerInputs(target.Dockerfile)
	case target.Go != nil:
		return goInputs(ctx, *target.Go, "linux", failed)
	case w.Go != "":
		return goInputs(ctx, build.Go{Dir: w.Dir, Package: w.Go}, "wasip1", failed)
	case w.Cargo != "":
		return inputs{trees: []string{hostpath.Resolve(w.Dir, w.Cargo)}, skips: isGenerated}
	case w.Command != "":
		made := hostpath.Resolve(w.Dir, w.File)
		return inputs{trees: []string{w.Dir}, selfChanging: true, skips: func(path string, isFolder bool) bool { return path == made || isGenerated(path, isFolder) }}
	default:
		return inputs{files: []string{hostpath.Resolve(w.Dir, w.File)}}
	}
}

func isGenerated(path string, isFolder bool) bool {
	name := filepath.Base(path)
	return name == "Cargo.lock" || isFolder && (name == "target" || name == "node_modules" || strings.HasPrefix(name, "."))
}

func dockerInputs(d *build.Dockerfile) inputs {
	dockerfile := hostpath.Resolve(d.Context, cmp.Or(d.File, "Dockerfile"))
	ignoreFiles := []string{dockerfile + ".dockerignore", filepath.Join(d.Context, ".dockerignore")}
	var patterns []string
	for _, path := range ignoreFiles {
		if file, err := os.Open(path); err == nil {
			patterns, _ = ignorefile.ReadAll(file) // The build reports a bad one.
			_ = file.Close()
			break
		}
	}
	ignored, err := patternmatcher.New(patterns)
	return inputs{files: append(ignoreFiles, dockerfile), trees: []string{d.Context}, skips: func(path string, isFolder bool) bool {
		relative, _ := filepath.Rel(d.Context, path)
		if err != nil || relative == "." {
			return false
		}
		matches, _ := ignored.MatchesOrParentMatches(relative)
		return matches && (!isFolder || !mayHoldException(ignored, relative))
	}}
}

func mayHoldException(ignored *patternmatcher.PatternMatcher, folder string) bool {
	return slices.ContainsFunc(ignored.Patterns(), func(p *patternmatcher.Pattern) bool {
		first, _, _ := strings.Cut(p.String(), string(filepath.Separator))
		return p.Exclusion() && (within(folder, p.String()) || strings.ContainsAny(first, "*?[") && first != p.String() || within(first, folder))
	})
}
