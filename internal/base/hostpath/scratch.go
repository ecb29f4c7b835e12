package hostpath

import (
	"path/filepath"
	"slices"
	"strings"
)

// IsScratch recognises git's folder, and the files that editors and file managers keep beside the real ones.
func IsScratch(path string) bool {
	name := filepath.Base(path)
	isVim := name == "4913" || slices.Contains([]string{".swp", ".swx", ".swo", ".swn"}, filepath.Ext(name))
	isEmacs := strings.HasPrefix(name, ".#") || strings.HasSuffix(name, "~") ||
		strings.HasPrefix(name, "#") && strings.HasSuffix(name, "#")
	isJetBrains := name == ".idea" || strings.Contains(name, "___jb_")
	isKate := filepath.Ext(name) == ".kate-swp"
	return name == ".git" || name == ".DS_Store" || isVim || isEmacs || isJetBrains || isKate
}
