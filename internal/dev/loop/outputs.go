package loop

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

// recordRound takes the files that changed during a round, and returns the user's saves, which need another round.
func (o *outputs) recordRound(changed []string) (saves []string) {
	isFirstRound := o.known == nil
	if isFirstRound {
		o.known = map[string]bool{}
	}
	streaks := map[string]int{}
	for _, path := range changed {
		streak := o.streaks[path] + 1
		switch {
		case o.known[path]:
		case isFirstRound || streak == outputAfterRounds:
			o.known[path] = true
		default:
			streaks[path] = streak
			saves = append(saves, path)
		}
	}
	o.streaks = streaks
	if len(saves) == 0 || o.repeats == maxRepeats {
		o.repeats = 0
		return nil
	}
	o.repeats++
	return saves
}

// forget is for a file that changed while no command ran, which shows that the user edits it.
func (o *outputs) forget(path string) { delete(o.known, path) }
