package patchbuild

import (
	"encoding/binary"
	"io/fs"
	"time"
)

// kind is that of a path in the context. Its values are stored.
type kind uint8

const (
	absentKind kind = iota
	fileKind
	folderKind
	linkKind
	// passageKind is an ignored folder. The build gets it only if it holds something that is not ignored.
	passageKind
	// otherKind is a socket, a pipe or a device.
	otherKind
)

// stamp tells whether a path has changed, without reading it.
type stamp struct {
	kind     kind
	mode     fs.FileMode // Without the type.
	isLinked bool        // The file has several names.
	size     int64
	modified int64 // In nanoseconds since 1970.
	// changed and inode catch what keeps a file's size and time, such as `cp -p` and a swap of two names.
	changed int64
	inode   uint64
}

const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

func plainStamp(info fs.FileInfo) stamp {
	found := stamp{
		kind: otherKind, mode: info.Mode() & modeBits, size: info.Size(), modified: info.ModTime().UnixNano(),
	}
	switch info.Mode().Type() {
	case 0:
		found.kind = fileKind
	case fs.ModeDir:
		found.kind = folderKind
	case fs.ModeSymlink:
		found.kind = linkKind
	default:
	}
	return found
}

func (s stamp) isFolder() bool { return s.kind == folderKind || s.kind == passageKind }

// isSame leaves out the times of a folder, which only follow its entries. An ignored folder may also come and go.
func (s stamp) isSame(other stamp) bool {
	switch {
	case s.kind == passageKind && other.kind == absentKind, s.kind == absentKind && other.kind == passageKind:
		return true
	case s.isFolder():
		return s.kind == other.kind && s.mode == other.mode
	}
	return s == other
}

// settlesAt is when a further change is sure to give another stamp. File systems keep coarse clocks.
func (s stamp) settlesAt() time.Time {
	newest := time.Unix(0, max(s.modified, s.changed))
	if newest.Nanosecond() == 0 {
		return newest.Add(2 * time.Second)
	}
	return newest.Add(20 * time.Millisecond)
}

// storedStamp is a stamp with the exported fields that encoding/binary needs.
type storedStamp struct {
	Kind                    kind
	Mode                    fs.FileMode
	IsLinked                bool
	Size, Modified, Changed int64
	Inode                   uint64
}

func (s stamp) encode() []byte {
	stored := storedStamp{s.kind, s.mode, s.isLinked, s.size, s.modified, s.changed, s.inode}
	data, _ := binary.Append(nil, binary.LittleEndian, stored) // Its fields have fixed sizes.
	return data
}

// decodeStamp gives the zero stamp for no data.
func decodeStamp(data []byte) stamp {
	var s storedStamp
	_, _ = binary.Decode(data, binary.LittleEndian, &s)
	return stamp{s.Kind, s.Mode, s.IsLinked, s.Size, s.Modified, s.Changed, s.Inode}
}
