package patchbuild

import (
	"encoding/binary"
	"time"

	"github.com/devload/devload/internal/base/filestamp"
)

const (
	absentKind = filestamp.Absent
	fileKind   = filestamp.File
	folderKind = filestamp.Folder
	linkKind   = filestamp.Link
	otherKind  = filestamp.Other
	// passageKind is an ignored folder. The build gets it only if it holds something that is not ignored.
	passageKind = filestamp.Spare
)

// stamp describes a path of the context.
type stamp filestamp.Stamp

func stampOf(path string) (stamp, error) {
	found, err := filestamp.Of(path)
	return stamp(found), err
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

// seconds is the time of the last write, as a layer has it.
func (s stamp) seconds() int64 { return time.Unix(0, s.Modified).Unix() }

func (s stamp) settlesAt() time.Time { return filestamp.Stamp(s).SettlesAt() }

func (s stamp) encode() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, s) // Its fields have fixed sizes.
	return data
}

// decodeStamp gives the zero stamp for no data.
func decodeStamp(data []byte) (s stamp) {
	_, _ = binary.Decode(data, binary.LittleEndian, &s)
	return s
}
