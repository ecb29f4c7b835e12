package patchbuild

import (
	"archive/tar"
	"context"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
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
	entry.Header, err = r.headerOf(ctx, by, from)
	if err != nil {
		return entry, err
	}
	err = r.fill(&entry, r.files.onDisk(from.path), from.path, from.stamp)
	return entry, err
}

// weigh counts a path towards the size of the patch layer, and refuses one that passes the limit.
func (r *resolver) weigh(source string, found stamp) error {
	r.size += headerSize
	if found.Kind == fileKind {
		r.size += found.Size
	}
	if r.size > r.limit {
		return fmt.Errorf("with %s, the changes since the last whole build pass %s",
			source, units.HumanSize(float64(r.limit)))
	}
	return nil
}

// fill gives an entry the type, the time and the content of a path on the disk.
func (r *resolver) fill(entry *Entry, file, source string, found stamp) (err error) {
	if err := r.weigh(source, found); err != nil {
		return err
	}
	entry.Header.ModTime = time.Unix(found.seconds(), 0)
	switch found.Kind {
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
		err = fmt.Errorf("%s is neither a file, a link nor a folder that the build takes whole", source)
	}
	return err
}

// headerOf returns the owner and the mode.
func (r *resolver) headerOf(ctx context.Context, by *level, from node) (header tar.Header, _ error) {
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

// archiveStarts are the first bytes of the compressed files that ADD unpacks: gzip, bzip2, xz and zstd.
var archiveStarts = regexp.MustCompile(`^(1f8b|425a68|fd377a585a00|28b52ffd|5.2a4d18)`)

// mayBeUnpacked reports whether an ADD could take a file for an archive.
func mayBeUnpacked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	start := make([]byte, 6)
	count, _ := file.ReadAt(start, 0) // A short file leaves the rest out.
	_, err = tar.NewReader(file).Next()
	return err == nil || archiveStarts.MatchString(hex.EncodeToString(start[:count]))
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
