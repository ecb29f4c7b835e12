package patchbuild

import (
	"archive/tar"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/docker/go-units"
	symbolic "github.com/tonistiigi/dchapes-mode"
	"github.com/tonistiigi/fsutil"
)

// A patch layer may grow to a quarter of its image, within these bounds. It is held in memory, hence the upper bound.
const (
	smallestLimit = 1 << 20
	largestLimit  = 16 << 20
	headerSize    = 512
)

func (s step) hasOwner() bool { return s.Chown != "" }

// read returns a path of the context as a COPY would put it in the image.
func (r *resolver) read(ctx context.Context, by *level, from node) (entry Entry, err error) {
	r.size += headerSize
	if from.stamp.Kind == fileKind {
		r.size += from.stamp.Size
	}
	if limit := min(max(r.base.last.Size/4, smallestLimit), largestLimit); r.size > limit {
		return entry, fmt.Errorf("with %s, the changes since the last whole build pass %s",
			from.path, units.HumanSize(float64(limit)))
	}
	entry.Header, err = r.headerOf(ctx, by, from)
	if err != nil {
		return entry, err
	}
	file := r.files.onDisk(from.path)
	switch from.stamp.Kind {
	case fileKind:
		entry.Header.Typeflag = tar.TypeReg
		entry.Content, err = os.ReadFile(file)
	case linkKind:
		entry.Header.Typeflag, entry.Header.Mode = tar.TypeSymlink, int64(fs.ModePerm)
		entry.Header.Linkname, err = os.Readlink(file)
		entry.Header.Linkname = filepath.ToSlash(entry.Header.Linkname)
	case folderKind:
		entry.Header.Typeflag = tar.TypeDir
	default:
		err = fmt.Errorf("%s is neither a file, a link nor a folder that the build takes whole", from.path)
	}
	return entry, err
}

func (r *resolver) headerOf(ctx context.Context, by *level, from node) (tar.Header, error) {
	header := tar.Header{ModTime: time.Unix(0, from.stamp.Modified).Truncate(time.Second)}
	// Capabilities are the only attributes that BuildKit puts in a layer.
	stat, err := fsutil.Stat(r.files.onDisk(from.path))
	if err != nil {
		return header, err
	}
	if stat.Xattrs["security.capability"] != nil {
		return header, fmt.Errorf("%s has capabilities", from.path)
	}
	header.Mode, err = by.step.modeOf(from.stamp)
	if err != nil || !by.step.hasOwner() {
		return header, err
	}
	// The layer shows what a name in --chown stood for when BuildKit looked it up.
	found, err := r.base.ownerIn(ctx, by.position)
	if err != nil {
		return header, err
	}
	if found == nil {
		return header, fmt.Errorf("%s is the first file of the COPY --chown on line %d", from.path, by.step.Line)
	}
	header.Uid, header.Gid = found.UID, found.GID
	return header, nil
}

// modeOf returns the mode in a tar header's bits.
func (s step) modeOf(file stamp) (int64, error) {
	if octal, err := strconv.ParseInt(s.Chmod, 8, 64); err == nil {
		return octal, nil
	}
	mode := file.Mode
	if s.Chmod != "" {
		changes, err := symbolic.ParseWithUmask(s.Chmod, 0)
		if err != nil {
			return 0, err
		}
		if file.isFolder() {
			mode |= fs.ModeDir
		}
		mode = changes.Apply(mode)
	}
	bits := int64(mode.Perm())
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits, nil
}
