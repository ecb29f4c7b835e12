package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

const (
	// Limit is the size to which each build trims the cache.
	Limit = 2 << 30
	// inUse is how long a blob counts as needed by a run that may still be going.
	inUse = 5 * time.Minute
	// abandonedAfter is the age at which a draft must have been left by a killed run.
	abandonedAfter = time.Hour
)

// Trimmer keeps a folder within a size. A file's modification time counts as its last use.
type Trimmer struct {
	Limit int64
	// LeastSize is what a smaller file counts as, which bounds the number of files.
	LeastSize int64
	// MustStay spares a file even if the folder stays too large. It may be nil.
	MustStay func(fs.FileInfo) bool
	DryRun   bool
}

// Trim removes the least recently used files until the folder is within the limit. It removes a draft only once
// that is abandoned, but then always. It returns the bytes freed, or in a dry run, to be freed.
func (t Trimmer) Trim(folder string) (freed int64) {
	entries, _ := os.ReadDir(folder) // No folder means no files.
	var files []fs.FileInfo
	var total int64
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
			total += max(info.Size(), t.LeastSize)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range files {
		if t.shouldRemove(file, total) && (t.DryRun || os.Remove(filepath.Join(folder, file.Name())) == nil) {
			total -= max(file.Size(), t.LeastSize)
			freed += file.Size()
		}
	}
	return freed
}

func (t Trimmer) shouldRemove(file fs.FileInfo, total int64) bool {
	isDraft := strings.HasPrefix(file.Name(), ".")
	if isDraft {
		return time.Since(file.ModTime()) > abandonedAfter
	}
	return total > t.Limit && (t.MustStay == nil || !t.MustStay(file))
}

// Trim trims the cache, but spares the blobs that keep asks for and any that another run may be using.
func (c Cache) Trim(limit int64, keep func(digest.Digest) bool, dryRun bool) (freed int64) {
	isNeeded := func(file fs.FileInfo) bool {
		blob := digest.NewDigestFromEncoded(digest.SHA256, file.Name())
		return time.Since(file.ModTime()) <= inUse || keep != nil && keep(blob)
	}
	return Trimmer{Limit: limit, MustStay: isNeeded, DryRun: dryRun}.Trim(c.blobs())
}

// Shrink trims a cache whose readers hold their files open, so that no blob needs sparing.
func (c Cache) Shrink(limit int64) { Trimmer{Limit: limit}.Trim(c.blobs()) }
