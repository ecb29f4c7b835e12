package watch

import (
	"hash/maphash"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/internal/base/sleep"
)

// A stamp leaves two questions open, and this file answers both by a hash of the content.
//
// A write just after another may give the same stamp. So a fresh file is hashed, and compared again once it settles.
//
// A new time of change alone may be an edit that kept the size and the time, or an indexer that set an attribute.
// An event says which. Without one it counts as an edit, but only once, since the hash is known from then on.

// doubt is a reason why a file may have changed though its stamp has not. Zero means that there is none.
type doubt uint8

const (
	// unsettled means that the stamp was so fresh that a further write may repeat it.
	unsettled doubt = iota + 1
	// assumed means that only an event says that the last change has left the content alone.
	assumed
)

// Hashing delays other saves, so it stops at these sizes.
const (
	largestFresh   = 1 << 20
	largestTouched = 64 << 20
)

const writes = fsnotify.Write | fsnotify.Create

func (w *Watcher) hasChanged(i *inspection) bool {
	if !i.now.isLike(i.before) {
		delete(i.in.contents, i.now.name)
		return true
	}
	if !i.now.hasContent() || i.now.isSkipped {
		return false
	}
	earlier, isKnown := i.in.contents[i.now.name]
	isTouched := i.now.changed != i.before.changed
	// One long write sets the times when it begins, and sends its event when it ends.
	mayHideWrite := i.cause.Has(writes) && (i.before.doubt == assumed || i.now.size > largestFresh)
	switch {
	case !isTouched && !mayHideWrite && i.before.doubt != unsettled:
		i.now.doubt = i.before.doubt
		return false
	case !isKnown && i.cause == fsnotify.Chmod && i.before.doubt != unsettled && w.hearsOfWrites(i):
		i.now.doubt = assumed
		return false
	case !isKnown && !isTouched:
		return true
	}
	w.hash(i, largestTouched)
	now, isHashed := i.in.contents[i.now.name]
	return !isKnown || !isHashed || now != earlier
}

// hearsOfWrites reports whether each write to a file comes with an event.
func (w *Watcher) hearsOfWrites(i *inspection) bool {
	return !i.stamp.IsLinked && !i.in.watch.isPolled && w.overflows == 0
}

// recheck is a file to compare again when its stamp has settled.
type recheck struct {
	in   *folder
	name string
	at   time.Time
}

// noteIfUnsettled must hash the file before anyone is told of it. Otherwise a build might read an older content.
func (w *Watcher) noteIfUnsettled(i *inspection) {
	settles := i.stamp.SettlesAt()
	isFresh := settles.After(i.began) && time.Until(settles) <= filestamp.LongestSettling
	if !isFresh || !i.now.hasContent() || i.now.isSkipped || i.now.isOutput || i.now.doubt == assumed {
		return
	}
	if i.now.size > largestFresh && !i.in.watch.isPolled {
		return // Each event for so large a file counts.
	}
	if _, isKnown := i.in.contents[i.now.name]; !isKnown {
		w.hash(i, largestFresh)
	}
	i.now.doubt = unsettled
	w.unsettled.add(recheck{in: i.in, name: i.now.name, at: settles})
}

func (w *Watcher) recheckAll(waiting []recheck) {
	for _, each := range waiting {
		if sleep.For(w.ctx, min(time.Until(each.at), filestamp.LongestSettling)) != nil {
			return
		}
		w.mu.Lock()
		if each.in.get(each.name).doubt == unsettled {
			w.check(each.in, each.name, noEvent)
		}
		w.mu.Unlock()
	}
}

// doubtAssumptions is for lost events, among which may be the writes that were assumed not to have happened.
func (w *Watcher) doubtAssumptions() {
	for _, in := range w.folders {
		for at := range in.entries {
			if in.entries[at].doubt == assumed {
				in.entries[at].doubt = unsettled
			}
		}
	}
}

// hash notes the content of a file or the target of a link. It notes none for a file larger than the limit.
func (w *Watcher) hash(i *inspection, limit int64) {
	delete(i.in.contents, i.now.name)
	if i.now.size > limit {
		return
	}
	var sum maphash.Hash
	sum.SetSeed(w.seed)
	// What cannot be read counts as empty. It will have another stamp by the time that it can.
	if i.now.kind == filestamp.Link {
		target, _ := os.Readlink(i.path)
		_, _ = sum.WriteString(target)
	} else if file, err := openFile(i.path); err == nil {
		defer file.Close()
		_, _ = io.CopyN(&sum, file, i.now.size)
	}
	if i.in.contents == nil {
		i.in.contents = map[string]uint64{}
	}
	i.in.contents[strings.Clone(i.now.name)] = sum.Sum64()
}

// openFile does not block if a pipe has just replaced the file.
func openFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}
