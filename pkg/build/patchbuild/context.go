package patchbuild

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// buildContext is the files that a build can read, as they are now.
type buildContext struct {
	folder   string
	matching sync.Mutex // The matcher compiles each pattern at its first use.
	ignored  *patternmatcher.PatternMatcher
	// exceptions are the ignore file's patterns that start with !, up to a ** if they have one.
	exceptions []exception
	sources    []source
}

type exception struct {
	start  source
	isOpen bool // It goes on with **, so it may match at any depth.
}

// readIgnoreFile reads the first of the files that exists, as BuildKit does.
func readIgnoreFile(paths ...string) ([]string, error) {
	for _, each := range paths {
		file, err := os.Open(each)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		patterns, err := ignorefile.ReadAll(file)
		return patterns, errors.Join(err, file.Close())
	}
	return nil, nil
}

func newBuildContext(folder string, ignored []string, sources []source) (*buildContext, error) {
	matcher, err := patternmatcher.New(ignored)
	if err != nil {
		return nil, fmt.Errorf("its ignore file cannot be read: %w", err)
	}
	c := &buildContext{folder: folder, ignored: matcher, sources: sources}
	for _, pattern := range matcher.Patterns() {
		if !pattern.Exclusion() {
			continue
		}
		found := exception{start: partsOf(filepath.ToSlash(pattern.String()))}
		at := slices.IndexFunc(found.start, func(part string) bool { return strings.Contains(part, "**") })
		if at >= 0 {
			found = exception{start: found.start[:at], isOpen: true}
		}
		c.exceptions = append(c.exceptions, found)
	}
	return c, nil
}

func (c *buildContext) onDisk(name string) string {
	return filepath.Join(c.folder, filepath.FromSlash(name))
}

// node is a path that the build can read, with what the search below it needs.
type node struct {
	path    string
	stamp   stamp
	matched patternmatcher.MatchInfo
}

// child returns a node of absentKind for a path that is missing, is ignored, or is of no use to any instruction.
func (c *buildContext) child(parent node, name string) (node, error) {
	found := node{path: path.Join(parent.path, name)}
	parts := strings.Split(found.path, "/")
	if !parent.stamp.isFolder() || !slices.ContainsFunc(c.sources, func(s source) bool { return s.touches(parts) }) {
		return found, nil
	}
	c.matching.Lock()
	isIgnored, matched, err := c.ignored.MatchesUsingParentResults(found.path, parent.matched)
	c.matching.Unlock()
	if err != nil || isIgnored && !c.mayHoldException(parts) {
		return found, err
	}
	found.matched = matched
	found.stamp, err = stampOf(c.onDisk(found.path))
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return found, nil
	case isIgnored && found.stamp.kind == folderKind:
		found.stamp.kind = passageKind
	case isIgnored:
		found.stamp = stamp{}
	}
	return found, err
}

func (c *buildContext) mayHoldException(folder []string) bool {
	return slices.ContainsFunc(c.exceptions, func(each exception) bool {
		return each.start.touches(folder) && (each.isOpen || len(each.start) > len(folder))
	})
}

// find goes down from the root, so that no link on the way is followed.
func (c *buildContext) find(name string) (node, error) {
	found := node{path: root, stamp: stamp{kind: folderKind}}
	for _, part := range partsOf(name) {
		var err error
		found, err = c.child(found, part)
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

// children are in the order of their names, which is the one in which BuildKit copies.
func (c *buildContext) children(parent node) ([]node, error) {
	if !parent.stamp.isFolder() {
		return nil, nil
	}
	entries, err := os.ReadDir(c.onDisk(parent.path))
	if err != nil {
		return nil, err
	}
	var all []node
	for _, entry := range entries {
		found, err := c.child(parent, entry.Name())
		if err != nil {
			return nil, err
		}
		if found.stamp.kind != absentKind {
			all = append(all, found)
		}
	}
	return all, nil
}

// matches returns what a source stands for now.
func (c *buildContext) matches(s source) ([]node, error) {
	start, err := c.find(path.Join(s.upToWildcard()...))
	if err != nil || start.stamp.kind == absentKind {
		return nil, err
	}
	found := []node{start}
	for range s[len(s.upToWildcard()):] {
		var next []node
		for _, parent := range found {
			children, err := c.children(parent)
			if err != nil {
				return nil, err
			}
			touched := slices.DeleteFunc(children, func(n node) bool { return !s.touches(partsOf(n.path)) })
			next = append(next, touched...)
		}
		found = next
	}
	return found, nil
}

// lists reports whether a folder has an entry of exactly that name.
func (c *buildContext) lists(folder node, name string) bool {
	entries, _ := os.ReadDir(c.onDisk(folder.path)) // The walk reports a failure.
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
}
