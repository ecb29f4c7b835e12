//go:build unix

package hostpath

import (
	"io/fs"
	"os"
	"syscall"
)

func isOnlyMine(info fs.FileInfo) bool {
	stat, known := info.Sys().(*syscall.Stat_t)
	return known && int(stat.Uid) == os.Getuid() && info.Mode().Perm()&0o077 == 0
}
