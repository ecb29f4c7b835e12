package dockerfile

import (
	"path"
	"slices"
	"strings"
)

// Root is the path of the context itself. Every other path in a context is relative and clean, and has slashes.
const Root = "."

// Split cleans a path of the context and returns its parts. Root has none.
func Split(name string) []string {
	name = strings.TrimPrefix(path.Clean("/"+name), "/")
	if name == "" {
		return nil
	}
	return strings.Split(name, "/")
}

// depth counts the parts of a path.
func depth(name string) int {
	if name == Root {
		return 0
	}
	return strings.Count(name, "/") + 1
}

// Source is a path in the context that an instruction reads, split into its parts. Each part may have wildcards.
type Source []string

// Everything is the source that a dot stands for.
var Everything = Source{}

// wideSource covers all that a written path can stand for, whatever the builder makes of its ** and backslashes.
func wideSource(written string) Source {
	if !strings.Contains(written, "**") && !strings.Contains(written, `\`) {
		return Split(written)
	}
	beforeEscape, _, _ := strings.Cut(written, `\`)
	return Source(Split(beforeEscape + "*")).UpToWildcard()
}

// HasWildcard reports whether the source may match several paths.
func (s Source) HasWildcard() bool { return len(s.UpToWildcard()) < len(s) }

// UpToWildcard returns the folder that holds all that the source can match, or the source if it has no wildcard.
func (s Source) UpToWildcard() Source {
	if at := slices.IndexFunc(s, func(part string) bool { return strings.ContainsAny(part, "*?[") }); at >= 0 {
		return s[:at]
	}
	return s
}

// Touches reports whether a path matches the source, lies in a match, or may lie above one.
func (s Source) Touches(name string) bool {
	for _, pattern := range s[:min(len(s), depth(name))] {
		var part string
		part, name, _ = strings.Cut(name, "/")
		if matches, _ := path.Match(pattern, part); !matches { // The build reports a bad pattern.
			return false
		}
	}
	return true
}

// Covers reports whether a path matches the source, or lies in a match.
func (s Source) Covers(name string) bool { return depth(name) >= len(s) && s.Touches(name) }

// Overlaps reports whether a match of one source may be a match of the other, or lie in one.
func (s Source) Overlaps(other Source) bool {
	for i := range min(len(s), len(other)) {
		takesOther, _ := path.Match(s[i], other[i]) // The build reports a bad pattern.
		isTaken, _ := path.Match(other[i], s[i])
		areBothOpen := s[i:i+1].HasWildcard() && other[i:i+1].HasWildcard()
		if !takesOther && !isTaken && !areBothOpen {
			return false
		}
	}
	return true
}

// Sources are several sources, taken together.
type Sources []Source

// Touches reports whether the sources may take a path, or something in it.
func (all Sources) Touches(name string) bool {
	return slices.ContainsFunc(all, func(s Source) bool { return s.Touches(name) })
}

// Covers reports whether the sources take a path, with all that is in it.
func (all Sources) Covers(name string) bool {
	return slices.ContainsFunc(all, func(s Source) bool { return s.Covers(name) })
}

// FollowsLink reports whether the build would follow a link at this path. It follows a link that a source names or
// passes through, and copies a link within a source as it is.
func (all Sources) FollowsLink(name string) bool {
	return slices.ContainsFunc(all, func(s Source) bool { return depth(name) <= len(s) && s.Touches(name) })
}
