package patchbuild

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"reflect"
	"slices"

	"github.com/moby/patternmatcher"
	"github.com/opencontainers/go-digest"
)

// byProducts are what tools leave behind, and what no running program depends on: caches, logs, and the notes of
// installers. Python checks a compiled file against its source.
var byProducts = []string{
	"**/__pycache__", "**/*.dist-info/RECORD", "**/*.dist-info/uv_*.json", "**/*.egg-info", "**/.cache", "**/.npm",
	"**/tmp/cache", "**/log/*.log", "tmp/*.lock", "tmp/node-compile-cache", "var/cache", "var/log", "var/lib/apt/lists",
}

// comparison finds what the containers of an early sync lack of the whole build that has followed it.
type comparison struct {
	*early
	*resolver // Of the new build.

	after       map[string]layerEntry
	meanwhile   map[string]change
	isByProduct *patternmatcher.PatternMatcher
	unread      map[uint64][]string // The paths whose content has yet to be read, by its sum.
}

// late describes a new whole build as a patch of the last one, if they differ only in the saved files and in
// by-products. j.base must be the new build.
func (j *Job) late(ctx context.Context) (*Patch, error) {
	floor, previous := j.early.floor, j.early.config
	isRestSame := startsWith(j.last.DiffIDs, previous.RootFS.DiffIDs[:floor])
	if !isRestSame || !reflect.DeepEqual(j.base.config.Config, previous.Config) {
		return nil, errOtherBuild
	}
	r, err := newResolver(j.base, nil)
	if err != nil {
		return nil, err
	}
	c := &comparison{early: j.early, resolver: r, meanwhile: map[string]change{}, unread: map[uint64][]string{}}
	c.isByProduct, _ = patternmatcher.New(byProducts) // A test reads them.
	c.after, err = j.base.filesAbove(ctx, floor)
	if err != nil {
		return nil, err
	}
	// The build may have read a file that was saved while it ran. A newer save follows for each of those.
	if err := j.compare(ctx, j.last, root, c.meanwhile); err != nil {
		return nil, err
	}
	for name := range c.meanwhile {
		for _, route := range r.routesOf(name) {
			c.sources[route.Path] = name
		}
	}
	for _, name := range c.differingPaths() {
		if err := c.add(ctx, name); err != nil {
			return nil, err
		}
	}
	if err := c.readContent(ctx); err != nil {
		return nil, err
	}
	_ = r.addMappings(ctx) // The patch build that follows reports a failure.
	patch := *j.early.patch
	patch.ID, patch.Entries = digest.FromString(fmt.Sprint("late ", patch.ID, j.last.EngineID)), r.sorted()
	return &patch, nil
}

// differingPaths also has each path that the early sync has touched, since its guess may be wrong.
func (c *comparison) differingPaths() []string {
	paths := map[string]bool{}
	for _, files := range []map[string]layerEntry{c.before, c.after} {
		for name := range files {
			if !c.before[name].isLike(c.after[name]) {
				paths[name] = true
			}
		}
	}
	for _, each := range c.patch.Entries {
		if c.sources[each.Path] != "" {
			paths[each.Path] = true
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

func (c *comparison) add(ctx context.Context, name string) error {
	before, after := c.before[name], c.after[name]
	source := c.sources[name]
	if !c.isSaved(source, after) {
		source = ""
		matches, _ := c.isByProduct.MatchesOrParentMatches(name[1:])
		// A folder counts by what is in it.
		if !matches && !after.isFolder() && !before.isFolder() {
			return OtherChangeError{name}
		}
	}
	if after.What == nothing {
		return c.remove(ctx, Entry{Path: name, Action: Remove, Source: source, IsFolder: before.isFolder()})
	}
	if after.Type == 0 || before.What != nothing && before.isFolder() != after.isFolder() {
		return OtherChangeError{name}
	}
	entry := Entry{Path: name, Source: source, IsFolder: after.isFolder(), Header: after.header()}
	// A file that the containers have already must not look new, or their program would load it twice.
	at := slices.IndexFunc(c.patch.Entries, func(each Entry) bool { return each.Path == name })
	if at >= 0 && c.patch.Entries[at].isLike(after) {
		entry = c.patch.Entries[at]
	} else if !entry.IsFolder {
		c.unread[after.Sum] = append(c.unread[after.Sum], name)
	}
	c.entries[name] = entry
	return c.weigh(name, stamp{Kind: fileKind, Size: after.Size})
}

// isSaved reports whether the new build has, at a place of a changed path, just what the context has.
func (c *comparison) isSaved(source string, after layerEntry) bool {
	now := decodeStamp(c.base.last.get(source))
	switch {
	case source == "":
		return false
	case c.meanwhile[source].path != "":
		return true
	case now.Kind == absentKind:
		return after.What == nothing
	case now.Kind == linkKind:
		return after.Type == tar.TypeSymlink
	}
	return after.isCarried(now) || now.isFolder() && after.isFolder()
}

// remove is for a path that only the last build had in its upper layers.
func (c *comparison) remove(ctx context.Context, entry Entry) error {
	if c.isInRemovedFolder(entry.Path) {
		return nil
	}
	lower, err := c.seenAt(ctx, 0, entry.Path)
	switch {
	case err != nil:
		return err
	case lower.What == nothing && c.before[entry.Path].What != aWhiteout:
		c.entries[entry.Path] = entry
	case !lower.isLike(c.before[entry.Path]):
		return OtherChangeError{entry.Path}
	}
	return nil
}

// readContent reads the upper layers once more, from the top, until it has all that the listings only sum up.
func (c *comparison) readContent(ctx context.Context) error {
	for position := len(c.base.last.DiffIDs) - 1; position >= c.floor && len(c.unread) > 0; position-- {
		listing, err := c.base.listing(ctx, position)
		if err != nil {
			return err
		}
		err = c.base.walkLayer(ctx, position, func(header *tar.Header, content io.Reader) error {
			sum := decodeEntry(listing.get(path.Clean("/" + header.Name))).Sum
			if len(c.unread[sum]) == 0 || header.Typeflag == tar.TypeLink {
				return nil
			}
			data, err := io.ReadAll(content)
			for _, name := range c.unread[sum] {
				entry := c.entries[name]
				entry.Content, entry.Header.Linkname = data, header.Linkname
				c.entries[name] = entry
			}
			delete(c.unread, sum)
			return err
		})
		if err != nil {
			return err
		}
	}
	if len(c.unread) > 0 {
		return errOtherBuild
	}
	return nil
}
