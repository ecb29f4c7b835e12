package copier

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// This file calls the kernel directly, since a layer has tens of thousands of small files, and each call counts.

// filesPerTask keeps all workers busy where one folder has most of the files.
const filesPerTask = 64

// tree is the copy of one folder. Its paths are relative to that folder, and start with a slash.
type tree struct {
	from, to string
	work     *errgroup.Group
	folders  []string // Parents come first.

	mu sync.Mutex
	// firstNames has the name under which each file with hard links is copied, by its inode.
	firstNames map[uint64]string
	links      map[string]string // The file's first name, by each other name.
}

// copyTree copies a folder with all that a container can see of it, and with overlayfs's marks.
// Nothing else may write to either folder meanwhile, and the umask must be zero.
func copyTree(from, to string) error {
	work, ctx := errgroup.WithContext(context.Background())
	work.SetLimit(runtime.GOMAXPROCS(0))
	t := &tree{from: from, to: to, work: work, firstNames: map[uint64]string{}, links: map[string]string{}}
	walkErr := t.walk(ctx, "")
	if err := errors.Join(walkErr, work.Wait()); err != nil {
		return err
	}
	for name, first := range t.links {
		if err := os.Link(to+first, to+name); err != nil {
			return err
		}
	}
	// A folder gets its attributes last, since each new entry would change its time, and inherit its group and ACL.
	for _, name := range slices.Backward(t.folders) {
		var stat unix.Stat_t
		if err := unix.Lstat(from+name, &stat); err != nil {
			return copyFailure(name, err)
		}
		if err := t.copyAttributes(name, &stat); err != nil {
			return copyFailure(name, err)
		}
	}
	return nil
}

func copyFailure(name string, err error) error {
	return &fs.PathError{Op: "copy", Path: cmp.Or(name, "/"), Err: err}
}

// walk makes the folders, and hands their other entries to the workers. It stops once a worker has failed.
func (t *tree) walk(ctx context.Context, folder string) error {
	if err := unix.Mkdir(t.to+folder, 0o700); err != nil {
		return copyFailure(folder, err)
	}
	t.folders = append(t.folders, folder)
	entries, err := os.ReadDir(t.from + folder)
	if err != nil {
		return err
	}
	files := slices.DeleteFunc(slices.Clone(entries), fs.DirEntry.IsDir)
	for some := range slices.Chunk(files, filesPerTask) {
		t.work.Go(func() error { return t.copyEntries(folder, some) })
	}
	for _, entry := range entries {
		if entry.IsDir() && ctx.Err() == nil {
			if err := t.walk(ctx, folder+"/"+entry.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

// openFolders is one folder and its copy. A call that starts from these has no long path to look up.
type openFolders struct{ from, to int }

func (t *tree) copyEntries(folder string, entries []fs.DirEntry) (err error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	var in openFolders
	in.from, err = unix.Open(t.from+folder, flags, 0)
	if err != nil {
		return copyFailure(folder, err)
	}
	defer unix.Close(in.from)
	in.to, err = unix.Open(t.to+folder, flags, 0)
	if err != nil {
		return copyFailure(folder, err)
	}
	defer unix.Close(in.to)
	for _, entry := range entries {
		name := folder + "/" + entry.Name()
		if entry.Type().IsRegular() {
			err = t.copyFile(in, name)
		} else {
			err = t.copySpecial(name)
		}
		if err != nil {
			return copyFailure(name, err)
		}
	}
	return nil
}

// isLaterLink reports whether the file has been met under another name. If so, the link is made at the end.
func (t *tree) isLaterLink(name string, stat *unix.Stat_t) bool {
	if stat.Nlink == 1 {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	first, isKnown := t.firstNames[stat.Ino]
	if isKnown {
		t.links[name] = first
	} else {
		t.firstNames[stat.Ino] = name
	}
	return isKnown
}

func (t *tree) copyFile(in openFolders, name string) error {
	base := path.Base(name)
	source, err := unix.Openat(in.from, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NOATIME|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	var stat unix.Stat_t
	if err := unix.Fstat(source, &stat); err != nil || t.isLaterLink(name, &stat) {
		return err
	}
	made, err := unix.Openat(in.to, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, stat.Mode&0o777)
	if err != nil {
		return err
	}
	if err := errors.Join(copyContent(made, source, stat.Size), unix.Close(made)); err != nil {
		return err
	}
	// Most files belong to root and have nothing special, so they were made with all but their times.
	listSize, err := unix.Flistxattr(source, nil)
	if err == nil && listSize == 0 && stat.Uid == 0 && stat.Gid == 0 && stat.Mode&0o7000 == 0 {
		return setTimes(in.to, base, &stat)
	}
	return t.copyAttributes(name, &stat)
}

// copyContent shares the file's blocks where the file system can. Neither call takes the bytes out of the kernel.
func copyContent(to, from int, size int64) error {
	const largestPiece = 1 << 30
	for size > 0 {
		piece := int(min(size, largestPiece))
		n, err := unix.CopyFileRange(from, nil, to, nil, piece, 0)
		if err != nil { // It does not cross from one file system to another.
			n, err = unix.Sendfile(to, from, nil, piece)
		}
		if err != nil {
			return err
		}
		if n == 0 {
			return io.ErrUnexpectedEOF
		}
		size -= int64(n)
	}
	return nil
}

// copySpecial copies a symbolic link, a pipe or a device. A whiteout is a device too.
func (t *tree) copySpecial(name string) error {
	var stat unix.Stat_t
	err := unix.Lstat(t.from+name, &stat)
	if err != nil || t.isLaterLink(name, &stat) {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		var target string
		target, err = os.Readlink(t.from + name)
		if err == nil {
			err = unix.Symlink(target, t.to+name)
		}
	} else {
		err = unix.Mknod(t.to+name, stat.Mode, int(stat.Rdev))
	}
	if err != nil {
		return err
	}
	return t.copyAttributes(name, &stat)
}

// copyAttributes sets the owner first, since that clears capabilities and the set-ID bits.
func (t *tree) copyAttributes(name string, stat *unix.Stat_t) error {
	from, to := t.from+name, t.to+name
	if err := unix.Lchown(to, int(stat.Uid), int(stat.Gid)); err != nil {
		return err
	}
	attributes, err := attributeNames(func(into []byte) (int, error) { return unix.Llistxattr(from, into) })
	if err != nil {
		return err
	}
	for _, attribute := range attributes {
		value, err := readAll(func(into []byte) (int, error) { return unix.Lgetxattr(from, attribute, into) })
		if err == nil {
			err = unix.Lsetxattr(to, attribute, value, 0)
		}
		if err != nil {
			return err
		}
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		if err := unix.Chmod(to, stat.Mode&0o7777); err != nil {
			return err
		}
	}
	return setTimes(unix.AT_FDCWD, to, stat)
}

func setTimes(folder int, name string, stat *unix.Stat_t) error {
	times := []unix.Timespec{stat.Atim, stat.Mtim}
	return unix.UtimesNanoAt(folder, name, times, unix.AT_SYMLINK_NOFOLLOW)
}

func attributeNames(list func(into []byte) (int, error)) ([]string, error) {
	names, err := readAll(list)
	return strings.FieldsFunc(string(names), func(r rune) bool { return r == 0 }), err
}

// readAll makes a call that returns its answer's size if it gets no buffer.
func readAll(call func(into []byte) (int, error)) ([]byte, error) {
	size, err := call(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	answer := make([]byte, size)
	size, err = call(answer)
	return answer[:max(size, 0)], err
}
