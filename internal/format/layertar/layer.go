// Package layertar lists the files of image layers, compares such lists, and writes the difference as a delta:
// a small layer of added and changed files. A delta never removes or hides anything.
//
// containerd unpacks a layer in one way for overlayfs and in another for other snapshotters. The package accepts only
// layers that mean the same in both, and it returns a Refusal wherever a delta might not give the very same tree.
package layertar

import (
	"archive/tar"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"unique"

	"github.com/opencontainers/go-digest"
)

// Refusal is a reason to send the whole layer. Nothing is wrong with that layer.
type Refusal string //nolint:errname // It is not a failure.

func (d Refusal) Error() string { return string(d) }

func refusef(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// Layer is the list of one layer's files. It never changes, so lists may share entries.
type Layer struct {
	DiffID digest.Digest
	Totals
	root *entry
}

// Totals sum a layer up.
type Totals struct {
	Weight     Weight
	Files      int   // All entries but the folders.
	PackedSize int64 // The size of the blob that was listed.
}

// Blob is a layer as it travels, compressed or not.
type Blob struct {
	io.Reader
	Size   int64 // Zero if it is not known.
	DiffID digest.Digest
}

// Weight estimates the work of unpacking, in bytes.
type Weight int64

// entryWeight is what a node's file system spends on an entry, whatever its size.
const entryWeight Weight = 4 << 10

func weightOf(size int64) Weight { return entryWeight + Weight(size) }

// sum is the start of a file's SHA-256. 160 bits keep the list of a usual image under a megabyte.
type sum [20]byte

// entry is a file, a folder or a whiteout. A large layer has very many, so it is kept small.
type entry struct {
	name       string
	attributes unique.Handle[attributes]
	modified   int64 // In Unix nanoseconds.
	size       int64
	sum        sum
	folder     *folder // Nil unless the entry is a folder.
}

// attributes are the parts of a header that many entries have in common. The fields are exported for the encoder.
type attributes struct {
	Type         byte // A type flag of tar, or typeWhiteout. Each name of a hard link counts as a regular file.
	Mode         int64
	UID, GID     int
	Target       string // A symbolic link's target.
	Major, Minor int64
	Xattrs       string // As a URL's query, which has one spelling for each set.
	// Links has the paths of all hard links to the file, with linkSeparator between. It is empty for a single name.
	Links string
}

const (
	typeWhiteout  = 'w'
	linkSeparator = "\x00"

	opaqueMark  = ".wh..wh..opq"
	xattrPrefix = "SCHILY.xattr."
)

// folder has the fields that only a folder's entry needs.
type folder struct {
	entries []*entry // Sorted by name.
	cover   cover
}

// cover says how much of a lower layer's folder of the same path is hidden. A later value hides more.
type cover int

const (
	transparent cover = iota // The lower folder's entries show through.
	opaque                   // Its entries are hidden, but some snapshotters keep its extended attributes.
	replacing                // The lower folder was removed before this one was made.
)

func newRoot() *entry {
	return &entry{attributes: unique.Make(attributes{Type: tar.TypeDir}), folder: &folder{}}
}

func (e *entry) fileType() byte   { return e.attributes.Value().Type }
func (e *entry) isFolder() bool   { return e != nil && e.folder != nil }
func (e *entry) isWhiteout() bool { return e != nil && e.fileType() == typeWhiteout }

// sameAs compares all but the entries of a folder.
func (e *entry) sameAs(other *entry) bool {
	return other != nil && e.attributes == other.attributes && e.modified == other.modified &&
		e.size == other.size && e.sum == other.sum
}

func (f *folder) search(name string) (position int, found bool) {
	return slices.BinarySearchFunc(f.entries, name, func(e *entry, name string) int {
		return strings.Compare(e.name, name)
	})
}

// child returns nil if this is not a folder, or has no such entry.
func (e *entry) child(name string) *entry {
	if !e.isFolder() {
		return nil
	}
	position, found := e.folder.search(name)
	if !found {
		return nil
	}
	return e.folder.entries[position]
}

// walk visits everything below a folder, parents first. at is that folder's path.
func (e *entry) walk(at string, visit func(path string, each *entry)) {
	for _, child := range e.folder.entries {
		childPath := path.Join(at, child.name)
		visit(childPath, child)
		if child.isFolder() {
			child.walk(childPath, visit)
		}
	}
}

// pairs yields the entries of two folders by name. If only one folder has a name, the pair's other half is nil.
func pairs(left, right []*entry) iter.Seq2[*entry, *entry] {
	return func(yield func(*entry, *entry) bool) {
		for len(left) > 0 || len(right) > 0 {
			var fromLeft, fromRight *entry
			takesLeft := len(left) > 0 && (len(right) == 0 || left[0].name <= right[0].name)
			takesRight := len(right) > 0 && (len(left) == 0 || right[0].name <= left[0].name)
			if takesLeft {
				fromLeft, left = left[0], left[1:]
			}
			if takesRight {
				fromRight, right = right[0], right[1:]
			}
			if !yield(fromLeft, fromRight) {
				return
			}
		}
	}
}
