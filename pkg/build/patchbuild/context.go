package patchbuild

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/devload/devload/pkg/build/dockerfile"
)

const root = dockerfile.Root

// buildContext is the files that a build can read, as they are now.
type buildContext struct {
	folder  string
	ignore  *dockerfile.Ignore
	sources dockerfile.Sources
}

// everything is the sources of a build that may read any file.
var everything = dockerfile.Sources{dockerfile.Everything}

func newBuildContext(folder string, ignored []string, sources dockerfile.Sources) (*buildContext, error) {
	ignore, err := dockerfile.NewIgnore(ignored)
	if err != nil {
		return nil, fmt.Errorf("its ignore file cannot be read: %w", err)
	}
	return &buildContext{folder: folder, ignore: ignore, sources: sources}, nil
}

func (c *buildContext) onDisk(name string) string {
	return filepath.Join(c.folder, filepath.FromSlash(name))
}

// node is a path that the build can read, with what the search below it needs.
type node struct {
	path    string
	stamp   stamp
	verdict dockerfile.Verdict
}

// child returns a node of absentKind for a path that is missing, is ignored, or is of no use to any instruction.
func (c *buildContext) child(parent node, name string) (node, error) {
	found := node{path: path.Join(parent.path, name)}
	if !parent.stamp.isFolder() || !c.sources.Touches(found.path) {
		return found, nil
	}
	verdict, err := c.ignore.Judge(found.path, parent.verdict)
	if err != nil || verdict.IsIgnored && !verdict.MayHoldException {
		return found, err
	}
	found.verdict = verdict
	found.stamp, err = stampOf(c.onDisk(found.path))
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return found, nil
	case verdict.IsIgnored && found.stamp.Kind == folderKind:
		found.stamp.Kind = passageKind
	case verdict.IsIgnored:
		found.stamp = stamp{}
	}
	return found, err
}

// find goes down from the root, so that no link on the way is followed.
func (c *buildContext) find(name string) (node, error) {
	found := node{path: root, stamp: stamp{Kind: folderKind}}
	for _, part := range dockerfile.Split(name) {
		var err error
		found, err = c.child(found, part)
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

// children returns what the build can read in a folder. They are sorted by name, as BuildKit copies them.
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
		if found.stamp.Kind != absentKind {
			all = append(all, found)
		}
	}
	return all, nil
}

// matches returns what a source stands for now.
func (c *buildContext) matches(s dockerfile.Source) ([]node, error) {
	start, err := c.find(path.Join(s.UpToWildcard()...))
	if err != nil || start.stamp.Kind == absentKind {
		return nil, err
	}
	found := []node{start}
	for range s[len(s.UpToWildcard()):] {
		var next []node
		for _, parent := range found {
			children, err := c.children(parent)
			if err != nil {
				return nil, err
			}
			touched := slices.DeleteFunc(children, func(n node) bool { return !s.Touches(n.path) })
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
