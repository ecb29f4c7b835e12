//go:build !windows

package atomicfile

import "os"

// Rename is [os.Rename]. Only on Windows can an open file stand in its way.
func Rename(from, to string) error { return os.Rename(from, to) }
