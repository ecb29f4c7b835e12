package dockerfile

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// ReadIgnoreFile returns the patterns in the first of the files that exists, as BuildKit does.
func ReadIgnoreFile(paths ...string) ([]string, error) {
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

// Ignore decides which paths of a context the build does not get. It is safe for concurrent use.
type Ignore struct {
	mu         sync.Mutex // The matcher compiles each pattern at its first use.
	matcher    *patternmatcher.PatternMatcher
	exceptions []exception
	lastFolder atomic.Pointer[judged]
}

type judged struct {
	name    string
	verdict Verdict
}

// exception is a pattern that starts with !.
type exception struct {
	start  Source // The pattern up to its first **, or all of it.
	isOpen bool   // It goes on with **, so it may match at any depth.
}

// NewIgnore takes the patterns of an ignore file.
func NewIgnore(patterns []string) (*Ignore, error) {
	matcher, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, err
	}
	ignore := &Ignore{matcher: matcher}
	for _, pattern := range matcher.Patterns() {
		if !pattern.Exclusion() {
			continue
		}
		found := exception{start: Split(filepath.ToSlash(pattern.String()))}
		at := slices.IndexFunc(found.start, func(part string) bool { return strings.Contains(part, "**") })
		if at >= 0 {
			found = exception{start: found.start[:at], isOpen: true}
		}
		ignore.exceptions = append(ignore.exceptions, found)
	}
	return ignore, nil
}

// Verdict is what an ignore file says of one path. The zero value is the verdict on Root.
type Verdict struct {
	IsIgnored bool
	// MayHoldException is true if the path is ignored, but a pattern that starts with ! may match something in it.
	MayHoldException bool

	matched patternmatcher.MatchInfo
}

// Judge takes a path and the verdict on its folder. BuildKit matches in the same way, from the top down.
func (i *Ignore) Judge(name string, folder Verdict) (Verdict, error) {
	i.mu.Lock()
	isIgnored, matched, err := i.matcher.MatchesUsingParentResults(name, folder.matched)
	i.mu.Unlock()
	mayMatchBelow := func(each exception) bool {
		return each.start.Touches(name) && (each.isOpen || len(each.start) > depth(name))
	}
	return Verdict{
		IsIgnored: isIgnored, MayHoldException: isIgnored && slices.ContainsFunc(i.exceptions, mayMatchBelow),
		matched: matched,
	}, err
}

// Skips reports whether the build gets nothing of a path. For a folder, that covers all that is in it.
func (i *Ignore) Skips(name string, isFolder bool) bool {
	name = path.Join(Split(name)...)
	if name == "" {
		return false
	}
	// A bad pattern ignores nothing, and the build reports it.
	verdict, _ := i.Judge(name, i.verdictOnFolder(path.Dir(name)))
	return verdict.IsIgnored && (!isFolder || !verdict.MayHoldException)
}

// verdictOnFolder remembers its last answer, since a watcher asks about the files of one folder in a row.
func (i *Ignore) verdictOnFolder(name string) (verdict Verdict) {
	if last := i.lastFolder.Load(); last != nil && last.name == name {
		return last.verdict
	}
	var sofar string
	for _, part := range Split(name) {
		sofar = path.Join(sofar, part)
		verdict, _ = i.Judge(sofar, verdict)
	}
	i.lastFolder.Store(&judged{name: name, verdict: verdict})
	return verdict
}
