package watch

import (
	"path/filepath"

	"github.com/fsnotify/fsnotify"
)

// mostEvents bounds the events that wait for a check. Beyond that, a look is the cheaper way.
const mostEvents = 16_384

// overflow stands for events that were lost.
var overflow = fsnotify.Event{}

// notifier is the system's source of events.
type notifier struct {
	add, remove func(folder string) error
	close       func() error
	events      <-chan fsnotify.Event // It is closed by close.
	errors      <-chan error
}

func newNotifier() (*notifier, error) {
	made, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	return &notifier{
		add: made.Add, remove: made.Remove, close: made.Close, events: made.Events, errors: made.Errors,
	}, nil
}

// receive must never wait for the watcher's lock. The holder of that may be adding a watch,
// and fsnotify adds none while it waits to deliver.
func (w *Watcher) receive(from *notifier) {
	for {
		select {
		case next, isOpen := <-from.events:
			if !isOpen {
				return
			}
			if w.events.size() >= mostEvents {
				next = overflow
			}
			w.events.add(next)
		case _, isOpen := <-from.errors:
			if !isOpen {
				return
			}
			w.events.add(overflow) // Whatever has failed, events may have been lost.
		}
	}
}

func (w *Watcher) handleEvents(events []fsnotify.Event) {
	for _, each := range events {
		w.mu.Lock()
		if each == overflow {
			w.makeUpForLoss()
		} else {
			w.handle(filepath.Clean(each.Name), each.Op)
		}
		w.mu.Unlock()
	}
}

func (w *Watcher) handle(path string, op fsnotify.Op) {
	// A folder that is made anew may get the inode of the old one, so that its stamp shows nothing.
	if replaced := w.folders[path]; replaced != nil && op.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename) {
		w.listAgain(replaced)
	}
	if in := w.folders[filepath.Dir(path)]; in != nil && in.path != path {
		w.check(in, filepath.Base(path), op)
	}
}

func (w *Watcher) makeUpForLoss() {
	w.overflows++
	w.doubtAssumptions()
	w.background.Go(func() {
		w.waitForLook(w.ctx, w.looksNow, nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.overflows--
	})
}
