// Package dev is the inner loop: it watches a project's inputs, and decides what to build when.
package dev

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/pkg/build"
)

const (
	// quiet is how long saves must pause before they count as one burst.
	quiet = 50 * time.Millisecond
	// rootInterval is how often the loop looks for a watched folder that has been made anew.
	rootInterval = 250 * time.Millisecond
	// mostChanges bounds the paths that are kept for a round, since an ignored folder may change without end.
	mostChanges = 10_000
)

// Work is what one round is to do.
type Work struct {
	Targets []build.Target
	Since   time.Time // When the save was made that has waited longest.
	// Changed are the paths that have changed since the round before began. Nil means that any may have.
	Changed []string
	// RunsACommand is true if the round may itself change files, which Changed then lacks.
	RunsACommand bool
	// Finish says that the round will soon be done, so that no save should cancel it.
	Finish func()
}

// Loop runs rounds until its context ends.
type Loop struct {
	// Project reads the project anew: its images, and the files that describe it.
	Project func() (targets []build.Target, files []string, err error)
	// Bases, if set, gives all images that a target needs. A change to one of them is a change to the target.
	Bases func(ctx context.Context, target build.Target) []build.Target
	// Round builds and loads, and shows how that went. Calls never overlap.
	Round func(ctx context.Context, work Work) error
	// Everything asks for a round of all images, as when the cluster is a new one.
	Everything <-chan struct{}
	OnError    func(error) // For what the loop survives.

	after   func(time.Duration) <-chan time.Time // Nil means time.After.
	watcher *watcher
	targets []build.Target
	inputs  map[string]inputs
	pending map[string]time.Time // When each image was last saved.
	// changed is what the next round's Work is to have. It is nil if changes may have been missed.
	changed map[string]bool
	current *round
	outputs map[string]*outputs // By image.
}

type round struct {
	targets     []build.Target
	cancel      context.CancelFunc
	isFinishing atomic.Bool // Its work is done or nearly so, and no save can make it stale.
	stale       bool
	events      map[string]fsnotify.Op // What happened meanwhile, by path.
	ended       chan map[string]inputs // With each target's inputs as they now are.
}

// Run returns an error only if it cannot start or cannot watch.
func (l *Loop) Run(ctx context.Context) (err error) {
	l.watcher, err = newWatcher()
	if err != nil {
		return err
	}
	defer l.watcher.Close()
	if l.after == nil {
		l.after = time.After
	}
	defer func() {
		if l.current != nil {
			l.current.cancel()
			<-l.current.ended
		}
	}()
	if err := l.readProject(ctx); err != nil {
		return err
	}
	polls := time.NewTicker(rootInterval)
	defer polls.Stop()
	for paused := time.After(0); err == nil; {
		var ended <-chan map[string]inputs
		if l.current != nil {
			ended = l.current.ended
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case event := <-l.watcher.Events:
			var changed bool
			changed, err = l.notice(event)
			if changed {
				paused = l.after(quiet)
			}
		case failure := <-l.watcher.Errors:
			if !errors.Is(failure, fsnotify.ErrEventOverflow) {
				l.OnError(failure)
			}
			l.changed = nil
			l.markAll()
			paused = l.after(quiet)
		case <-polls.C:
			if made := l.watcher.newRoots(); len(made) > 0 {
				err = l.watchAgain(made)
				paused = l.after(quiet)
			}
		case <-l.Everything:
			l.changed = nil
			l.markAll()
			paused = time.After(0)
		case now := <-ended:
			err = l.finish(now)
		case <-paused:
			paused = nil
		}
		if paused == nil && l.current == nil && len(l.pending) > 0 {
			l.start(ctx)
		}
	}
	return err
}

// projectKey is the key in pending for the project's own files. No image has this name.
const projectKey = ""

func (l *Loop) readProject(ctx context.Context) error {
	targets, files, err := l.Project()
	if err != nil {
		return err
	}
	l.targets = targets
	l.inputs, l.pending, l.outputs = map[string]inputs{}, map[string]time.Time{}, map[string]*outputs{}
	now := map[string]inputs{projectKey: {files: files}}
	l.outputs[projectKey] = &outputs{}
	for _, target := range targets {
		now[target.Name], l.outputs[target.Name] = l.inputsWithBases(ctx, target, false), &outputs{}
	}
	l.markAll()
	return l.watchInputs(now)
}

func (l *Loop) inputsWithBases(ctx context.Context, target build.Target, afterFailure bool) inputs {
	in := inputsOf(ctx, target, afterFailure)
	if l.Bases == nil {
		return in
	}
	for _, base := range l.Bases(ctx, target) {
		in = in.with(inputsOf(ctx, base, afterFailure))
	}
	return in
}

// watchInputs looks for folders to watch only for the images whose inputs have changed.
// That takes long in a large project, and the next save would wait for it.
func (l *Loop) watchInputs(now map[string]inputs) error {
	for name, in := range now {
		before, isKnown := l.inputs[name]
		l.inputs[name] = in
		if isKnown && in.isLike(before) {
			continue
		}
		l.changed = nil
		if err := l.watcher.watchInputs(in); err != nil {
			return err
		}
	}
	return nil
}

// watchAgain is for folders that have been made anew, whose files may all have changed.
func (l *Loop) watchAgain(roots []string) error {
	for name, in := range l.inputs {
		if !slices.ContainsFunc(in.roots(), func(root string) bool { return slices.Contains(roots, root) }) {
			continue
		}
		l.changed = nil
		l.mark(name)
		if err := l.watcher.watchInputs(in); err != nil {
			return err
		}
	}
	return nil
}

// finish checks the round's file events against the new inputs. If the build is the first to import a package,
// a save in that package may have come before it was known to be an input.
func (l *Loop) finish(now map[string]inputs) error {
	events := l.current.events
	l.current.cancel()
	l.current = nil
	for name, in := range now {
		var changed []string
		for path, op := range events {
			affected, err := l.watcher.affects(fsnotify.Event{Name: path, Op: op}, in)
			if err != nil {
				return err
			}
			if affected {
				changed = append(changed, path)
			}
		}
		switch {
		case !in.selfChanging && len(changed) > 0:
			l.mark(name)
		case in.selfChanging && l.outputs[name].recordRound(changed):
			l.mark(name)
			l.markReaders(changed)
		}
	}
	return l.watchInputs(now)
}

func (l *Loop) start(ctx context.Context) {
	since := slices.MinFunc(slices.Collect(maps.Values(l.pending)), time.Time.Compare)
	if !l.pending[projectKey].IsZero() {
		if err := l.readProject(ctx); err != nil {
			l.OnError(err) // The last good project stays.
		}
	}
	isUnchanged := func(t build.Target) bool { return l.pending[t.Name].IsZero() }
	targets := slices.DeleteFunc(slices.Clone(l.targets), isUnchanged)
	clear(l.pending)
	if len(targets) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	current := &round{
		targets: targets, cancel: cancel, events: map[string]fsnotify.Op{}, ended: make(chan map[string]inputs, 1),
	}
	l.current = current
	work := Work{
		Targets: targets, Since: since, RunsACommand: l.runsACommand(),
		Finish: func() { current.isFinishing.Store(true) },
	}
	if l.changed != nil {
		work.Changed = slices.AppendSeq([]string{}, maps.Keys(l.changed))
	}
	l.changed = map[string]bool{}
	go func() {
		err, now := l.Round(ctx, work), map[string]inputs{}
		work.Finish()
		for _, target := range targets {
			in := l.inputsWithBases(ctx, target, err != nil)
			if ctx.Err() == nil {
				now[target.Name] = in
			}
		}
		current.ended <- now
	}()
}
