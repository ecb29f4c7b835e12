package patchbuild

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/internal/driver/engine"
)

// BuildKit keeps a copy of each context, and brings it up to date by comparing sizes and times. So it misses an edit
// that keeps both. It also leaves a folder's new mode out of the checksum by which it finds a step in its cache.
//
// devload therefore names the copy itself, with a context key, and notes each path that it has offered under that key.
// A key lasts only while every edit gives its file a later time and no folder changes its mode, so that BuildKit cannot
// mistake one version for another. Otherwise a new key makes it read all files. Its cached steps still apply.

// sentHeader describes a table with the latest stamp of each path that BuildKit may have under a key.
type sentHeader struct {
	Key   string `json:"key"`
	Paths int    `json:"paths"`
	// IsWide is true if the table covers the whole context, and not only what the Dockerfile names.
	IsWide bool `json:"isWide"`
}

// fewGonePaths is how many paths of deleted files a table may keep, however small its context.
const fewGonePaths = 10_000

func sentKey(record digest.Digest) digest.Digest {
	return digest.FromString("sent\n" + record.String())
}

// runBuildKit makes a whole build that misses no edit. known is what the build reads, or nil if it may read anything.
func (j *Job) runBuildKit(
	ctx context.Context, whole Runner, log io.Writer, known *buildContext,
) (digest.Digest, error) {
	sent, err := j.noteSent(ctx, known)
	if err != nil {
		return whole(log, engine.NewContextKey())
	}
	if sent.missed != "" {
		fmt.Fprintf(log, "BuildKit reads the whole context, since it could miss a change to %s\n", sent.missed)
	}
	id, err := whole(log, sent.Key)
	if err == nil && sent.wasBackdated() {
		return whole(log, engine.NewContextKey())
	}
	return id, err
}

// sending is one search for what BuildKit would miss.
type sending struct {
	sentHeader
	earlier *table // Nil if the key is new.
	writer  *tableWriter
	shared  int              // Counts the paths that the earlier table has too.
	edited  map[string]stamp // By their place on the disk.
	missed  string           // A path that calls for a new key.
	// isShared is true for nerdctl. All its builds share one copy, which may hold another folder's files.
	isShared bool
}

// noteSent chooses the key. It stores the table before the build, which sends files even if it then fails.
func (j *Job) noteSent(ctx context.Context, known *buildContext) (*sending, error) {
	contexts, err := j.localContexts(known)
	if err != nil {
		return nil, err
	}
	file := j.cache.NotePath(sentKey(j.key))
	s := &sending{sentHeader: sentHeader{IsWide: known == nil}, edited: map[string]stamp{}, isShared: j.docker == nil}
	s.writer, err = newTableWriter(j.cache)
	if err != nil {
		return nil, err
	}
	defer s.writer.discard()
	if err := s.scan(ctx, file, contexts); err != nil {
		return nil, err
	}
	header, err := json.Marshal(s.sentHeader)
	if err != nil {
		return nil, err
	}
	return s, s.writer.commit(file, header)
}

// localContexts returns the folders that BuildKit may read, by the names of their contexts. The main context's is "".
func (j *Job) localContexts(known *buildContext) (map[string]*buildContext, error) {
	contexts, err := j.namedContexts()
	if err != nil || engine.IsRemote(j.build.Context) {
		return contexts, err
	}
	if known == nil {
		ignored, _ := j.ignorePatterns() // If they cannot be read, every file counts.
		known, err = newBuildContext(j.build.Context, ignored, everything)
	}
	contexts[""] = known
	return contexts, err
}

func (s *sending) scan(ctx context.Context, file string, contexts map[string]*buildContext) error {
	var before sentHeader
	if earlier, err := openTable(file); err == nil {
		defer earlier.close()
		if json.Unmarshal(earlier.get(headerKey), &before) == nil && (before.IsWide || !s.IsWide) {
			s.earlier = earlier
		}
	}
	for contextName, files := range contexts {
		err := files.walk(ctx, root, func(name string, now stamp) error {
			return s.note(contextName+"/"+name, files.onDisk(name), now)
		})
		if err != nil {
			return err
		}
	}
	gone := before.Paths - s.shared
	if s.earlier == nil || s.missed != "" || gone > max(s.Paths, fewGonePaths) {
		s.Key = engine.NewContextKey()
		clear(s.edited)
		return nil
	}
	// A file may come back while BuildKit still has it, since the builds in between may have sent nothing.
	s.Key, s.Paths = before.Key, s.Paths+gone
	return s.writer.fillFrom(s.earlier)
}

func (s *sending) note(key, onDisk string, now stamp) error {
	s.Paths++
	// Archives give whole seconds, so another folder may well have such a file with the same time.
	if s.isShared && now.Kind == fileKind && now.Modified%int64(time.Second) == 0 {
		s.missed = onDisk
	}
	if s.earlier != nil && s.earlier.get(key) != nil {
		s.shared++
		before := decodeStamp(s.earlier.get(key))
		switch {
		case mayBeMissed(before, now):
			s.missed = onDisk
		case now != before && !now.isFolder():
			s.edited[onDisk] = now
		}
	}
	return s.writer.put(key, now.encode())
}

// mayBeMissed reports whether BuildKit could take a path for one of its earlier versions.
func mayBeMissed(before, now stamp) bool {
	if before.isFolder() && now.isFolder() {
		return before.Mode != now.Mode
	}
	// A time that was set by hand may match a version that was saved during a build, and so was never noted.
	wasSetByHand := time.Duration(now.Changed-now.Modified) > filestamp.LongestSettling
	return now != before && (now.Modified <= before.Modified || wasSetByHand)
}

// wasBackdated reports whether an edited file has lost its new time since the scan, maybe before BuildKit looked.
func (s *sending) wasBackdated() bool {
	for path, before := range s.edited {
		if now, err := stampOf(path); err == nil && now.Modified < before.Modified {
			return true
		}
	}
	return false
}
