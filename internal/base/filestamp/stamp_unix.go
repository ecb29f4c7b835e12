//go:build unix

package filestamp

import (
	"os"
	"syscall"

	"github.com/containerd/continuity/fs"
)

// Of follows no link. With an error, the stamp is that of an absent path.
func Of(path string) (Stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Stamp{}, err
	}
	found := plainStamp(info)
	if stat, isUnix := info.Sys().(*syscall.Stat_t); isUnix {
		changed := fs.StatCtime(stat)
		found.Changed, found.Inode = changed.Nano(), stat.Ino
		found.IsLinked = stat.Nlink > 1 && !info.IsDir()
	}
	return found, nil
}
