package watch

import (
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/cache"
)

// tailSize is how much of a file's end is compared with what devload has printed.
const tailSize = 1024

// output recognises what devload itself writes, or has another program write.
type output struct {
	printed *Printed
	streams []fs.FileInfo // Standard output and standard error, if they are files.
	caches  []string
}

func newOutput(printed *Printed) output {
	made := output{printed: printed}
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil && info.Mode().IsRegular() {
			made.streams = append(made.streams, info)
		}
	}
	for _, place := range cache.Places() {
		made.caches = append(made.caches, withoutLinks(string(place)))
	}
	return made
}

// isInCache also covers the folders above the cache, which devload may make.
// It is false for a view that lies in the cache, since someone has asked for those very files.
func (o output) isInCache(v *view, c change) bool {
	return slices.ContainsFunc(o.caches, func(folder string) bool {
		return (hostpath.IsWithin(folder, c.path) || hostpath.IsWithin(c.path, folder)) &&
			!hostpath.IsWithin(folder, v.root)
	})
}

func (o output) isRedirectedTo(path string) bool {
	if len(o.streams) == 0 {
		return false
	}
	info, err := os.Lstat(path)
	isThisFile := func(stream fs.FileInfo) bool { return os.SameFile(stream, info) }
	return err == nil && slices.ContainsFunc(o.streams, isThisFile)
}

// isIn reports whether the change to a file is devload's own output. It judges each change anew,
// so that an edit to a log still counts.
func (o output) isIn(i *inspection) bool {
	if i.now.kind != filestamp.File || i.now.isSkipped {
		return false
	}
	if o.isRedirectedTo(i.path) {
		return true
	}
	added := i.now.size - i.before.size
	isNew := i.before.kind == filestamp.Absent || i.before.isSkipped
	if o.printed == nil || added < 0 || !isNew && i.now.inode != i.before.inode {
		return false
	}
	// A write may show in a file's time before it shows in its size.
	if added == 0 {
		return i.before.isOutput && o.printed.holds(tailOf(i), 1)
	}
	if i.before.isOutput {
		return o.printed.holds(tailOf(i), added)
	}
	written := time.Unix(0, i.stamp.Modified)
	return o.printed.wasActiveAt(written) && o.printed.isLoggedBy(tailOf(i), added, written)
}

// tailOf returns nothing if the file cannot be read.
func tailOf(i *inspection) []byte {
	file, err := openFile(i.path)
	if err != nil {
		return nil
	}
	defer file.Close()
	tail := make([]byte, min(i.now.size, tailSize))
	if _, err := file.ReadAt(tail, i.now.size-int64(len(tail))); err != nil {
		return nil
	}
	return tail
}
