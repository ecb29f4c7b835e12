package hostpath

import "path/filepath"

// IsWithin reports whether a path is the folder, or lies in it. It goes by the text alone, and follows no link.
func IsWithin(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}
