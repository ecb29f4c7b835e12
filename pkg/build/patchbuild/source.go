package patchbuild

import (
	"path"
	"slices"
	"strings"
)

// root is the path of the context itself. All other paths in it are relative, and have slashes.
const root = "."

func partsOf(name string) []string {
	name = strings.TrimPrefix(path.Clean("/"+name), "/")
	if name == "" {
		return nil
	}
	return strings.Split(name, "/")
}

// source is a path in the context that an instruction reads. Each part may have wildcards.
type source []string

// everything is the source that a dot stands for.
var everything = source{}

func hasWildcard(part string) bool { return strings.ContainsAny(part, "*?[") }

func (s source) hasWildcard() bool { return slices.ContainsFunc(s, hasWildcard) }

// upToWildcard is the folder that holds all that the source can match.
func (s source) upToWildcard() source {
	if at := slices.IndexFunc(s, hasWildcard); at >= 0 {
		return s[:at]
	}
	return s
}

// touches reports whether a path is a match of the source, lies in one, or may lie above one.
func (s source) touches(parts []string) bool {
	for i := range min(len(s), len(parts)) {
		if matches, _ := path.Match(s[i], parts[i]); !matches { // BuildKit reports a bad pattern.
			return false
		}
	}
	return true
}

// covers reports whether a path is a match of the source, or lies in one.
func (s source) covers(parts []string) bool { return len(parts) >= len(s) && s.touches(parts) }

// below returns the rest of a path in a folder. It is empty for the folder itself.
func below(folder, name string) (rest string, isInside bool) {
	if name == folder {
		return "", true
	}
	return strings.CutPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}
