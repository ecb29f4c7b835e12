//go:build !unix

package hostpath

import "io/fs"

// isOnlyMine has nothing to check on Windows, where each user has temporary and cache folders of their own.
func isOnlyMine(fs.FileInfo) bool { return true }
