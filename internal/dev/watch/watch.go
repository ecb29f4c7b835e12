// Package watch reports the changes to the files that builds read.
//
// A [Watcher] keeps one snapshot of all watched folders, however many images share them. Only a difference between the
// snapshot and the disk is a change. An event merely says where to check, and a look checks everywhere. So a lost event
// delays a change until the next look, and a repeated one does no harm.
package watch

import (
	"context"
	"hash/maphash"
	"sync"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/internal/base/filestamp"
)

// Options are the settings of New.
type Options struct {
	// Printed, if set, lets the watcher recognise a log of devload's own output.
	Printed *Printed
}

// Watcher serves any number of [Files]. Its methods and theirs may be called from any goroutine.
type Watcher struct {
	ctx        context.Context // It ends with Close.
	stop       context.CancelFunc
	background sync.WaitGroup
	system     system
	output     output
	seed       maphash.Seed

	// Each inbox has a goroutine of its own, so that no save waits for a look.
	events    *inbox[fsnotify.Event]
	unlisted  *inbox[*folder]
	unsettled *inbox[recheck]
	toPoll    *inbox[*folder]
	looksNow  *inbox[request]
	looksSoon *inbox[request]

	// mu guards the fields below, with all folders and views. It is held for one path at a time where possible.
	mu      sync.Mutex
	files   map[*Files]bool
	folders map[string]*folder // By their paths, which have no link in them.
	watches watches
	// overflows counts the losses of events that no look has made up for yet.
	overflows int
}

// system is what differs between machines.
type system struct {
	stampOf func(path string) (filestamp.Stamp, error)
	notify  func() (*notifier, error)
	// remoteKind names a folder's file system if that sends no events for changes made elsewhere, or is empty.
	remoteKind func(folder string) string
	// openFiles is the limit on open files, where watching takes one for each file. Otherwise it is zero.
	openFiles int
}

func thisSystem() system {
	return system{stampOf: filestamp.Of, notify: newNotifier, remoteKind: remoteKind, openFiles: openFilesLimit()}
}

// New starts a watcher, which emits its warnings and notes into ctx. It fails only if ctx has ended,
// since it polls wherever it cannot watch.
func New(ctx context.Context, options Options) (*Watcher, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return start(ctx, options, thisSystem()), nil
}

func start(ctx context.Context, options Options, on system) *Watcher {
	ctx, stop := context.WithCancel(ctx)
	w := &Watcher{
		ctx: ctx, stop: stop, system: on, output: newOutput(options.Printed), seed: maphash.MakeSeed(),
		events: newInbox[fsnotify.Event](), unlisted: newInbox[*folder](), unsettled: newInbox[recheck](),
		toPoll: newInbox[*folder](), looksNow: newInbox[request](), looksSoon: newInbox[request](),
		files: map[*Files]bool{}, folders: map[string]*folder{},
	}
	w.startWatching()
	w.background.Go(func() { w.events.serve(ctx, w.handleEvents) })
	w.background.Go(func() { w.unlisted.serve(ctx, w.listNew) })
	w.background.Go(func() { w.unsettled.serve(ctx, w.recheckAll) })
	w.background.Go(func() { w.toPoll.serve(ctx, w.poll) })
	w.background.Go(func() { w.looksNow.serve(ctx, w.answer) })
	w.background.Go(func() { w.looksSoon.serve(ctx, w.answer) })
	w.background.Go(w.lookNowAndThen)
	w.background.Go(w.pollRoots)
	return w
}

// Close stops all watching, and waits for the watcher's goroutines.
func (w *Watcher) Close() {
	w.stop()
	w.stopWatching()
	w.background.Wait()
}
