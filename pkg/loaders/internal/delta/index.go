// Package delta turns a layer that a node lacks into a patch for a layer that it has.
//
// Its index remembers the files of the layers that were sent whole, and which of those each repository had last.
// The index may be lost or damaged at any time. That only costs a whole layer.
package delta

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/format/layertar"
)

const (
	// indexFolder holds the format's version in its name.
	indexFolder = "layers-v1"
	indexLimit  = 64 << 20
	// leastFileSize is what a smaller file counts as, which bounds the number of files.
	leastFileSize = 32 << 10
)

// Index is the one in the user's cache folder. Its methods may be called from any goroutine.
type Index struct {
	// ReadOnly is for a dry run.
	ReadOnly bool

	updating sync.Mutex // Held while a repository's bases are read and written again.
}

func listName(diffID digest.Digest) string { return diffID.Encoded() + ".list" }

// find returns the newest copy of a file, or nothing. Runs with and without a home leave one in each place.
func find(name string) (path string) {
	var newest time.Time
	for _, place := range cache.Places() {
		info, err := os.Stat(place.Join(indexFolder, name))
		if err == nil && info.ModTime().After(newest) {
			path, newest = place.Join(indexFolder, name), info.ModTime()
		}
	}
	return path
}

// HasList reports whether the index seems to know a layer's files.
func (*Index) HasList(diffID digest.Digest) bool {
	return digest.SHA256.Validate(diffID.Encoded()) == nil && find(listName(diffID)) != ""
}

var errNotListed = errors.New("the index has no list of its files")

// list removes a file that is damaged, so that the layer is listed anew when it is next sent.
func (x *Index) list(diffID digest.Digest) (*layertar.Layer, error) {
	if !x.HasList(diffID) {
		return nil, errNotListed
	}
	path := find(listName(diffID))
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	layer, err := layertar.Decode(diffID, data)
	switch {
	case x.ReadOnly:
	case err != nil:
		_ = os.Remove(path)
	default:
		touch(path)
	}
	return layer, err
}

// touch keeps a file from trim, which removes the least recently used first.
func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }

func doubtName(diffID digest.Digest) string {
	return digest.FromString(diffID.String()).Encoded() + ".doubt"
}

// keepDoubt notes a failure that says that a layer can never be listed, so that it is not read for that again.
func (x *Index) keepDoubt(diffID digest.Digest, failure error) {
	doubt, isDoubt := errors.AsType[layertar.Doubt](failure)
	if isDoubt && doubt != layertar.ErrTooDifferent {
		_ = x.write(doubtName(diffID), []byte(doubt)) // Without it, the layer is only read once more.
	}
}

// doubt returns what keepDoubt has noted, or nil.
func (*Index) doubt(diffID digest.Digest) error {
	reason, _ := os.ReadFile(find(doubtName(diffID))) // Most layers have no such file.
	if len(reason) == 0 {
		return nil
	}
	return layertar.Doubt(reason)
}

func (x *Index) keepList(layer *layertar.Layer) error {
	data, err := layer.Encode()
	if err != nil {
		return err
	}
	return x.write(listName(layer.DiffID), data)
}

func (x *Index) write(name string, data []byte) error {
	if x.ReadOnly {
		return nil
	}
	var failures []error
	for _, findPlace := range []func() (cache.Place, error){cache.Usual, cache.Spare} {
		place, err := findPlace()
		if err == nil {
			err = atomicfile.Write(place.Join(indexFolder, name), data, 0o600)
		}
		if err == nil {
			trim(place.Join(indexFolder), indexLimit)
			return nil
		}
		failures = append(failures, cache.WithoutDraft(err))
	}
	return errors.Join(failures...)
}

// trim removes the least recently used files beyond the limit. That includes the drafts of killed runs.
func trim(folder string, limit int64) {
	entries, _ := os.ReadDir(folder) // What cannot be listed now is trimmed by a later load.
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range files {
		total += max(file.Size(), leastFileSize)
		if total > limit {
			_ = os.Remove(filepath.Join(folder, file.Name()))
		}
	}
}
