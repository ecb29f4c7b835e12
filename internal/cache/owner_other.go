//go:build !unix

package cache

import "io/fs"

// isOnlyMine has nothing to check on Windows, where each user has a temporary folder of their own.
func isOnlyMine(fs.FileInfo) bool { return true }
