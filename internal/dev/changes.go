package dev

import (
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/devload/devload/pkg/build"
)

// The methods of this file decide which images need a round after a change.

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

// mayHaveWritten reports whether the round's commands may have changed a path. That is decided when the
// round ends. Otherwise the commands of two images that share a folder would trigger each other forever.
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

// runsACommand reports whether the round runs a command, which may itself change any image's inputs.
// If those changes cancelled the round, it would never finish.
func (l *Loop) runsACommand() bool {
	return slices.ContainsFunc(l.current.targets, func(t build.Target) bool { return l.inputs[t.Name].selfChanging })
}

func (l *Loop) markAll() {
	for _, target := range l.targets {
		l.mark(target.Name)
	}
}

// mark also cancels a round that the change has made stale. The round's other images are then built again too.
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
