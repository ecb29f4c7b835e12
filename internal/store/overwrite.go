package store

import (
	"bytes"
	"errors"
	"path"
	"regexp"
)

// ErrWatcherLost means that a sync has replaced a file which it should have overwritten, and that only a new container
// will see the later saves.
var ErrWatcherLost = errors.New("a file could not be written in place, so --watch would miss its later saves")

var shellScript = regexp.MustCompile(`^#![^\n]*\b(ba|da|a|k|z)?sh\b`)

// MayOverwrite reports whether a sync should write a file in place, rather than put a new file under its name.
//
// A watcher of a single file, such as `node --watch`, sees only writes in place. But a running program may have mapped
// a binary file, and a shell reads its script while it runs, so both must keep the file that they have opened.
func MayOverwrite(name string, content []byte) bool {
	start := content[:min(len(content), 512)]
	return !bytes.Contains(start, []byte{0}) && !shellScript.Match(start) && path.Ext(name) != ".sh"
}
