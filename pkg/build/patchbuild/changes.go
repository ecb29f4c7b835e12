package patchbuild

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
)

// change is a path of the context that is not as it was at the last whole build.
type change struct {
	path        string
	before, now stamp
}

// Changes remembers, for a caller that watches the files, which of them may differ from each image's last whole build.
// The zero value is ready for use. A nil Changes makes each build look at all files.
type Changes struct {
	mu     sync.Mutex
	images map[digest.Digest]*suspects // By the key of the image's record.
	// triggers has the contexts of the builds that have run a base's ONBUILD instructions.
	triggers map[string]bool
}

type suspects struct {
	wholeBuild digest.Digest
	paths      map[string]bool // On the disk. A folder stands for all that is in it.
}

// Add takes the files and folders that have been written, made or removed. It needs all that the build can read,
// also git's own. Call it between builds.
func (c *Changes) Add(paths []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, each := range c.images {
		for _, path := range paths {
			each.paths[path] = true
		}
	}
}

// Forget makes the next build of each image look at all its files. Call it if a change may have been missed.
func (c *Changes) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.images)
}

func (c *Changes) reset(key, wholeBuild digest.Digest, paths map[string]bool) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.images == nil {
		c.images = map[digest.Digest]*suspects{}
	}
	c.images[key] = &suspects{wholeBuild: wholeBuild, paths: map[string]bool{}}
	maps.Copy(c.images[key].paths, paths)
}

func (c *Changes) since(key, wholeBuild digest.Digest) (paths []string, isKnown bool) {
	if c == nil {
		return nil, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.images[key]
	if known == nil || known.wholeBuild != wholeBuild {
		return nil, false
	}
	return slices.Collect(maps.Keys(known.paths)), true
}

// HasTriggers reports whether a whole build of this context has run a base's ONBUILD instructions,
// and so may have read any file.
func (c *Changes) HasTriggers(context string) bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.triggers[context]
}

// noteTriggers is for good, since a later build may fail before it shows them.
func (c *Changes) noteTriggers(context string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.triggers == nil {
		c.triggers = map[string]bool{}
	}
	c.triggers[context] = true
}

// findChanges returns the changes since the last whole build, in the order of their paths.
func (j *Job) findChanges(ctx context.Context, last *record) ([]change, error) {
	places, isKnown := j.Changes.since(j.key, last.EngineID)
	if !isKnown {
		places = []string{j.files.folder}
	}
	found := map[string]change{}
	for _, place := range places {
		name, err := filepath.Rel(j.files.folder, place)
		if err != nil || !filepath.IsLocal(name) {
			continue
		}
		if err := j.compare(ctx, last, filepath.ToSlash(name), found); err != nil {
			return nil, err
		}
	}
	changed := map[string]bool{}
	for name := range found {
		changed[j.files.onDisk(name)] = true
	}
	j.Changes.reset(j.key, last.EngineID, changed)
	return slices.SortedFunc(maps.Values(found), func(a, b change) int { return strings.Compare(a.path, b.path) }), nil
}

// compare adds the changes at a path and below it.
func (j *Job) compare(ctx context.Context, last *record, start string, found map[string]change) error {
	note := func(name string, before, now stamp) {
		if !before.isSame(now) {
			found[name] = change{path: name, before: before, now: now}
		}
	}
	present := map[string]bool{}
	err := j.files.walkAtOnce(ctx, start, func(name string, now stamp) {
		present[name] = true
		note(name, decodeStamp(last.get(name)), now)
	})
	noteIfGone := func(name string, before []byte) {
		if !present[name] {
			note(name, decodeStamp(before), stamp{})
		}
	}
	if start == root {
		last.each("", noteIfGone)
	} else {
		noteIfGone(start, last.get(start))
		last.each(start+"/", noteIfGone)
	}
	return err
}
