package layertest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/continuity/sysx"
	"golang.org/x/sys/unix"
)

// Tree describes each path of a file system by all that a container can see of it, but its access time.
type Tree map[string]string

// ReadTree describes what lies below a folder.
func ReadTree(root string) (Tree, error) {
	r := treeReader{root: root, tree: Tree{}, firstNames: map[inode]string{}}
	return r.tree, r.readFolder("")
}

type treeReader struct {
	root       string
	tree       Tree
	firstNames map[inode]string
}

type inode struct{ device, number uint64 }

func (r treeReader) readFolder(at string) error {
	entries, err := os.ReadDir(r.root + "/" + at)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		err := r.read(filepath.Join(at, entry.Name()))
		// overlayfs lists a whiteout that hides nothing, but nothing can be done with it.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (r treeReader) read(at string) error {
	path := r.root + "/" + at
	var info unix.Stat_t
	if err := unix.Lstat(path, &info); err != nil {
		return err
	}
	xattrs, err := xattrsOf(path)
	if err != nil {
		return err
	}
	r.tree[at] = fmt.Sprintf("mode %o, owner %d:%d, time %s, xattrs %q",
		info.Mode, info.Uid, info.Gid, timeOf(info), xattrs)
	switch info.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return r.readFolder(at)
	case unix.S_IFLNK:
		target, err := os.Readlink(path)
		r.tree[at] += ", link to " + target
		return err
	case unix.S_IFREG:
		file := inode{uint64(info.Dev), info.Ino} //nolint:unconvert // It has fewer bits on some platforms.
		if r.firstNames[file] == "" {
			r.firstNames[file] = at
		}
		content, err := os.ReadFile(path)
		r.tree[at] += fmt.Sprintf(", content %x, the same file as %s", sha256.Sum256(content), r.firstNames[file])
		return err
	}
	r.tree[at] += fmt.Sprintf(", device %d", info.Rdev)
	return nil
}

// unpackTime stands for a time that no layer gives. containerd leaves it where it does not restore a folder's time.
const unpackTime = "that of the unpack"

func timeOf(info unix.Stat_t) string {
	modified := time.Unix(info.Mtim.Unix())
	if time.Since(modified).Abs() < 24*time.Hour {
		return unpackTime
	}
	return modified.UTC().Format(time.RFC3339Nano)
}

func xattrsOf(path string) ([]string, error) {
	xattrs, err := sysx.LListxattr(path)
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return nil, err
	}
	slices.Sort(xattrs)
	for i, name := range xattrs {
		value, err := sysx.LGetxattr(path, name)
		if err != nil {
			return nil, err
		}
		xattrs[i] += "=" + string(value)
	}
	return xattrs, nil
}

// Differences returns a line for each path in which the tree is not as wanted.
func (t Tree) Differences(want Tree) string {
	both := maps.Clone(t)
	maps.Copy(both, want)
	var lines strings.Builder
	for _, at := range slices.Sorted(maps.Keys(both)) {
		if t[at] != want[at] {
			fmt.Fprintf(&lines, "%s\n   got  %s\n   want %s\n", at, t[at], want[at])
		}
	}
	return lines.String()
}
