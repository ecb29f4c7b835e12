// Package hostpath resolves the paths that a project names on this machine.
package hostpath

import "path/filepath"

// Resolve starts a relative path at the folder. The result is clean, so it can be compared.
func Resolve(folder, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}
