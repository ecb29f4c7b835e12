// Package hostpath resolves the paths that a project names on this machine, by the rules of its system.
package hostpath

import (
	"os"
	"path/filepath"
)

// Resolve starts a relative path at the folder. The result is clean, so it can be compared.
func Resolve(folder, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	// On Windows, a path such as \keys\id is not absolute, yet it starts at the root of the drive.
	if path != "" && os.IsPathSeparator(path[0]) {
		return filepath.Clean(filepath.VolumeName(folder) + path)
	}
	return filepath.Join(folder, path)
}

// IsFolder follows links.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Shorten spells a path from the current folder, if it is within that folder, to keep messages short.
func Shorten(path string) string {
	here, err := os.Getwd()
	if err != nil {
		return path
	}
	relative, err := filepath.Rel(here, path)
	if err != nil || !filepath.IsLocal(relative) {
		return path
	}
	return relative
}

// Expand is Resolve for a path that may start with ~ for the user's home folder.
func Expand(folder, path string) string {
	if len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1]) {
		home, err := os.UserHomeDir()
		if err == nil {
			return filepath.Join(home, path[2:])
		}
	}
	return Resolve(folder, path)
}
