package dev

import (
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/pkg/build"
)

// The methods of this file tell which images a change makes due for a round.

func (l *Loop) notice(event fsnotify.Event) (changed bool, _ error) {
	if !l.watcher.isChange(event) {
		return false, nil
	}
	if l.changed != nil {
		l.changed[event.Name] = true
	}
	if len(l.changed) > mostChanges {
		l.changed = nil
	}
	if l.current != nil {
		l.current.events[event.Name] |= event.Op
	}
	for name, in := range l.inputs {
		affected, err := l.watcher.affects(event, in)
		if err != nil {
			return false, err
		}
		if affected && (!in.selfChanging || !l.isBuilding(name) && !l.mayHaveWritten(event.Name)) {
			changed = true
			l.mark(name)
			l.outputs[name].forget(event.Name)
		}
	}
	return changed, nil
}

// mayHaveWritten reports whether the round's commands may have changed a path. Its end will tell. The commands of
// two images that share a folder would otherwise set each other off without end.
func (l *Loop) mayHaveWritten(path string) bool {
	return l.current != nil && slices.ContainsFunc(l.current.targets, func(t build.Target) bool {
		return l.inputs[t.Name].selfChanging && l.inputs[t.Name].has(path, false)
	})
}

// markReaders marks each image that runs a command and has one of the paths among its inputs.
func (l *Loop) markReaders(paths []string) {
	for name, in := range l.inputs {
		if in.selfChanging && slices.ContainsFunc(paths, func(path string) bool { return in.has(path, false) }) {
			l.mark(name)
		}
	}
}

func (l *Loop) isBuilding(name string) bool {
	hasName := func(t build.Target) bool { return t.Name == name }
	return l.current != nil && slices.ContainsFunc(l.current.targets, hasName)
}

// runsACommand tells a round that may itself change any image's inputs, and so would cancel itself again and again.
func (l *Loop) runsACommand() bool {
	return slices.ContainsFunc(l.current.targets, func(t build.Target) bool { return l.inputs[t.Name].selfChanging })
}

func (l *Loop) markAll() {
	for _, target := range l.targets {
		l.mark(target.Name)
	}
}

// mark also cancels a round that the change has made stale. Its other images then come again too.
func (l *Loop) mark(name string) {
	l.pending[name] = time.Now()
	if l.isBuilding(name) && !l.current.stale && !l.current.isFinishing.Load() && !l.runsACommand() {
		l.current.stale = true
		l.current.cancel()
		for _, target := range l.current.targets {
			l.pending[target.Name] = time.Now()
		}
	}
}
