package dev

import "os"

const (
	// outputAfterRounds is the number of rounds in a row in which a file must change to count as an output.
	outputAfterRounds = 4
	// maxRepeats bounds the rounds that a command sets off by writing under a new name each time.
	maxRepeats = 20
)

// outputs distinguishes the files that a build's command writes, such as main.o, from the user's saves during it.
//
// A file event does not say who wrote the file, so this is a guess. A file counts as an output if it changes
// during the first round, or during several rounds in a row, which a user's saves are unlikely to do.
type outputs struct {
	known   map[string]bool // The outputs. It is nil until the first round has ended.
	streaks map[string]int  // For each other file that changed in the last round, in how many rounds in a row it did.
	repeats int             // How many rounds in a row have each called for another.
}

// recordRound takes the files that changed during a round. If the user saved one of them, another round must follow.
func (o *outputs) recordRound(changed []string) (needsAnother bool) {
	isFirstRound := o.known == nil
	if isFirstRound {
		o.known = map[string]bool{}
	}
	streaks := map[string]int{}
	for _, path := range changed {
		// A file that is gone again was a temporary one, which will have another name next time.
		_, err := os.Lstat(path)
		if err != nil || o.known[path] {
			continue
		}
		streak := o.streaks[path] + 1
		if isFirstRound || streak == outputAfterRounds {
			o.known[path] = true
		} else {
			streaks[path] = streak
		}
	}
	o.streaks = streaks
	if len(streaks) == 0 || o.repeats == maxRepeats {
		o.repeats = 0
		return false
	}
	o.repeats++
	return true
}

// forget is for a file that changed while no command ran, which shows that the user edits it.
func (o *outputs) forget(path string) { delete(o.known, path) }
