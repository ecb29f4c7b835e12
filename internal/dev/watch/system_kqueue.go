//go:build darwin || freebsd

package watch

import (
	"math"
	"strings"

	"golang.org/x/sys/unix"
)

func remoteKind(folder string) string {
	var found unix.Statfs_t
	if unix.Statfs(folder, &found) != nil {
		return ""
	}
	name := unix.ByteSliceToString(found.Fstypename[:])
	if found.Flags&unix.MNT_LOCAL != 0 && !strings.Contains(name, "fuse") {
		return ""
	}
	return name
}

// openFilesLimit matters since kqueue opens each file in a watched folder. Go has raised the limit as far as it may.
func openFilesLimit() int {
	const usual = 256
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return usual
	}
	return int(min(limit.Cur, math.MaxInt32))
}
