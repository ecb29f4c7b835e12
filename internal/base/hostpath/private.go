package hostpath

import "os"

// IsPrivate reports whether a path is a folder that this user owns, and that no other user may use. A link is not.
func IsPrivate(folder string) bool {
	info, err := os.Lstat(folder)
	return err == nil && info.IsDir() && isOnlyMine(info)
}
