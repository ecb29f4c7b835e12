//go:build unix

package patchbuild

import (
	"os"
	"syscall"

	"github.com/containerd/continuity/fs"
)

func stampOf(path string) (stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return stamp{}, err
	}
	found := plainStamp(info)
	if stat, isUnix := info.Sys().(*syscall.Stat_t); isUnix {
		changed := fs.StatCtime(stat)
		found.Changed, found.Inode = changed.Nano(), stat.Ino
		found.IsLinked = stat.Nlink > 1 && !info.IsDir()
	}
	return found, nil
}
