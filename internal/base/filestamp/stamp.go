// Package filestamp finds out that a file has changed without reading it.
package filestamp

import (
	"io/fs"
	"time"
)

// Kind is the type of a path. Its values are stored.
type Kind uint8

// These are the kinds.
const (
	Absent Kind = iota
	File
	Folder
	Link
	// Spare is left to the caller. No path on the disk has this kind.
	Spare
	// Other is a socket, a pipe or a device.
	Other
)

// KindOf returns the kind of a path that exists.
func KindOf(mode fs.FileMode) Kind {
	switch mode.Type() {
	case 0:
		return File
	case fs.ModeDir:
		return Folder
	case fs.ModeSymlink:
		return Link
	default:
		return Other
	}
}

// Stamp is what the file system says about a path.
// It is stored as encoding/binary writes it, so its fields must keep their order.
type Stamp struct {
	Kind     Kind
	Mode     fs.FileMode // It lacks the type bits.
	IsLinked bool        // The file has several names.
	Size     int64
	Modified int64 // In nanoseconds since 1970.
	// Changed and Inode catch what keeps a file's size and time, such as `cp -p` and a swap of two names.
	Changed int64
	Inode   uint64
}

const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

func plainStamp(info fs.FileInfo) Stamp {
	return Stamp{
		Kind: KindOf(info.Mode()), Mode: info.Mode() & modeBits, Size: info.Size(), Modified: info.ModTime().UnixNano(),
	}
}

// LongestSettling is the step of the coarsest clock that a file system keeps.
// A stamp that settles further ahead than this says nothing of when the file was last written.
const LongestSettling = 2 * time.Second

// SettlesAt is when a further change is sure to give another stamp. File systems keep coarse clocks.
func (s Stamp) SettlesAt() time.Time {
	newest := time.Unix(0, max(s.Modified, s.Changed))
	if newest.Nanosecond() == 0 {
		return newest.Add(LongestSettling)
	}
	return newest.Add(20 * time.Millisecond)
}
