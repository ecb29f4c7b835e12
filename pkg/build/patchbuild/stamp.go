package patchbuild

import (
	"encoding/binary"
	"io/fs"
	"time"
)

// kind is the type of a path in the context. Its values are stored.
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

// stamp is what the file system says about a path. Comparing two stamps finds a change without reading the file.
// It is stored as encoding/binary writes it, so its fields are exported and must keep their order.
type stamp struct {
	Kind     kind
	Mode     fs.FileMode // It lacks the type bits.
	IsLinked bool        // The file has several names.
	Size     int64
	Modified int64 // In nanoseconds since 1970.
	// Changed and Inode catch what keeps a file's size and time, such as `cp -p` and a swap of two names.
	Changed int64
	Inode   uint64
}

const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

func plainStamp(info fs.FileInfo) stamp {
	found := stamp{
		Kind: otherKind, Mode: info.Mode() & modeBits, Size: info.Size(), Modified: info.ModTime().UnixNano(),
	}
	switch info.Mode().Type() {
	case 0:
		found.Kind = fileKind
	case fs.ModeDir:
		found.Kind = folderKind
	case fs.ModeSymlink:
		found.Kind = linkKind
	default:
	}
	return found
}

func (s stamp) isFolder() bool { return s.Kind == folderKind || s.Kind == passageKind }

// isSame leaves out the times of a folder, which only follow its entries. An ignored folder may also come and go.
func (s stamp) isSame(other stamp) bool {
	switch {
	case s.Kind == passageKind && other.Kind == absentKind, s.Kind == absentKind && other.Kind == passageKind:
		return true
	case s.isFolder():
		return s.Kind == other.Kind && s.Mode == other.Mode
	}
	return s == other
}

// settlesAt is when a further change is sure to give another stamp. File systems keep coarse clocks.
func (s stamp) settlesAt() time.Time {
	newest := time.Unix(0, max(s.Modified, s.Changed))
	if newest.Nanosecond() == 0 {
		return newest.Add(2 * time.Second)
	}
	return newest.Add(20 * time.Millisecond)
}

func (s stamp) encode() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, s) // Its fields have fixed sizes.
	return data
}

// decodeStamp gives the zero stamp for no data.
func decodeStamp(data []byte) (s stamp) {
	_, _ = binary.Decode(data, binary.LittleEndian, &s)
	return s
}
