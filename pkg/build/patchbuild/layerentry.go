package patchbuild

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/devload/devload/internal/format/layertar"
)

// inLayer is what a layer has at a path. Its values are stored.
type inLayer uint8

const (
	nothing inLayer = iota
	aFolder
	// anOddFolder has no entry of its own, or has attributes that a patch layer would lose.
	anOddFolder
	aFile // Or a link, or anything else that holds no paths.
	aWhiteout
)

// layerEntry is the part of a tar header that a patch build needs. Its fields are exported for encoding/binary.
type layerEntry struct {
	What     inLayer
	Mode     int64
	UID, GID int64
	Modified int64 // In seconds since 1970.
	// Type is tar's flag for a file, a link or a folder. It is zero for whatever a sync cannot write.
	// A hard link has all the fields of its file.
	Type byte
	Size int64
	Sum  uint64 // Of the content, the link's target and the extended attributes.
}

func decodeEntry(data []byte) (entry layerEntry) {
	_, _ = binary.Decode(data, binary.LittleEndian, &entry) // No data leaves it at nothing.
	return entry
}

func (e layerEntry) isFolder() bool { return e.What == aFolder || e.What == anOddFolder }

// isLike leaves out the time, which every build renews.
func (e layerEntry) isLike(other layerEntry) bool {
	other.Modified = e.Modified
	return e == other
}

func (e layerEntry) header() tar.Header {
	return tar.Header{
		Typeflag: e.Type, Mode: e.Mode, Uid: int(e.UID), Gid: int(e.GID), ModTime: time.Unix(e.Modified, 0),
	}
}

// isLike reports whether an entry writes just what a layer has.
func (e Entry) isLike(stored layerEntry) bool {
	header := e.Header
	header.Size = int64(len(e.Content))
	own, _ := describeEntry(&header, bytes.NewReader(e.Content), nil) // Memory can always be read.
	return e.Action == Write && own.isLike(stored)
}

// describeEntry takes a buffer for copying, or nil.
func describeEntry(header *tar.Header, content io.Reader, buffer []byte) (layerEntry, error) {
	entry := layerEntry{
		What: aFile, Mode: header.Mode & 0o7777, UID: int64(header.Uid), GID: int64(header.Gid),
		Modified: header.ModTime.Unix(), Size: header.Size, Type: header.Typeflag,
	}
	sum := xxhash.New()
	_, _ = sum.WriteString(header.Linkname + "\x00")
	isPlain := slices.Contains([]byte{tar.TypeReg, tar.TypeSymlink, tar.TypeDir}, header.Typeflag)
	if !isPlain || layertar.HasXattrs(header) {
		entry.Type = 0
		fmt.Fprint(sum, header.Typeflag, header.Devmajor, header.Devminor, header.PAXRecords)
	}
	if header.Typeflag == tar.TypeDir && entry.Type == 0 {
		entry.What = anOddFolder
	} else if header.Typeflag == tar.TypeDir {
		entry.What = aFolder
	}
	_, err := io.CopyBuffer(sum, content, buffer)
	entry.Sum = sum.Sum64()
	return entry, err
}
