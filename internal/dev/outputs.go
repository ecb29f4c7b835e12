package dev

import (
	"os"
	"slices"
)

// maxRepeats bounds the rounds that a command can set off by itself.
const maxRepeats = 3

// outputs tells what a build's command writes among its inputs from what the user saves meanwhile.
// Nothing marks a writer, so those are the files that change in the first round, or in round after round.
type outputs struct {
	paths   map[string]bool // Nil until the first round has ended.
	repeats int
}

// someAreSaves takes what changed during a round, and reports whether another has to follow.
func (o *outputs) someAreSaves(changed []string) bool {
	changed = slices.DeleteFunc(changed, func(path string) bool {
		_, gone := os.Lstat(path) // Temporary files have new names each time.
		return o.paths[path] || gone != nil
	})
	if o.paths == nil {
		o.paths = map[string]bool{}
	} else if len(changed) > 0 && o.repeats < maxRepeats {
		o.repeats++
		return true
	}
	for _, path := range changed {
		o.paths[path] = true
	}
	o.repeats = 0
	return false
}

// forget is for a file that changed between rounds, and so is the user's.
func (o *outputs) forget(path string) { delete(o.paths, path) }
