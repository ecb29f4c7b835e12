package dev

import "os"

const (
	// ownAfter is the number of rounds in a row in which only a command would change a file.
	ownAfter = 4
	// maxRepeats bounds the rounds that a command sets off by writing under a new name each time.
	maxRepeats = 20
)

// outputs tells what a build's command writes among its inputs from what the user saves meanwhile.
// Nothing marks a writer, so those are the files that change in the first round, or in round after round.
type outputs struct {
	own     map[string]bool // Nil until the first round has ended.
	streaks map[string]int  // Of the other files that changed in the last round.
	repeats int
}

// someAreSaves takes what changed during a round, and reports whether another has to follow.
func (o *outputs) someAreSaves(changed []string) bool {
	first, streaks := o.own == nil, map[string]int{}
	if first {
		o.own = map[string]bool{}
	}
	for _, path := range changed {
		switch _, err := os.Lstat(path); {
		case err != nil, o.own[path]: // Temporary files have new names each time.
		case first || o.streaks[path]+1 == ownAfter:
			o.own[path] = true
		default:
			streaks[path] = o.streaks[path] + 1
		}
	}
	if o.streaks = streaks; len(streaks) == 0 || o.repeats == maxRepeats {
		o.repeats = 0
		return false
	}
	o.repeats++
	return true
}

// forget is for a file that changed between rounds, and so is the user's.
func (o *outputs) forget(path string) { delete(o.own, path) }
