package loop

import (
	"context"
	"slices"
)

// command is the state of an image whose build may write to its own inputs, as make and skaffold's hooks do.
//
// What it writes must not start its next build. It may start the build of another such image that shares the folder,
// which is then an echo. What an echo writes starts no further command, so that two images cannot go on for ever.
type command struct {
	outputs outputs
	// besideOthers counts how often in a row a file has changed while another image's command ran. After a few
	// times it counts as that command's output, which the other image cannot know if it does not read the file.
	besideOthers map[string]int
	// isRunning is true from the start of a build until its changes have been judged.
	isRunning bool
	isEcho    bool // Only other commands' outputs have called for the running build, or else for the next.
}

func (t *track) setRunsCommand(runsCommand bool) {
	switch {
	case !runsCommand:
		t.command = nil
	case t.command == nil:
		t.command = &command{besideOthers: map[string]int{}}
	}
}

func (t *track) runsCommandNow() bool { return t.command != nil && t.command.isRunning }

// holdsChangesBack is true while it is unknown who has changed the image's files.
func (l *Loop) holdsChangesBack(t *track) bool {
	runsEcho := func(other *track) bool { return other.runsCommandNow() && other.command.isEcho }
	return t.runsCommandNow() || t.command != nil && slices.ContainsFunc(l.images, runsEcho)
}

// noticeInCommand takes changes that came while the image's own command was not running.
// It reports whether other commands seem to have made them all.
func (l *Loop) noticeInCommand(t *track, paths []string) (isEcho bool) {
	own := t.command
	isEcho = slices.ContainsFunc(l.images, (*track).runsCommandNow)
	for _, path := range paths {
		if isEcho {
			own.besideOthers[path]++
		} else {
			own.outputs.forget(path)
			delete(own.besideOthers, path)
		}
	}
	isEcho = isEcho && len(l.withoutOthersOutputs(t, paths)) == 0
	own.isEcho = isEcho && (own.isEcho || t.pending.first.IsZero())
	return isEcho
}

// endCommand judges what has changed during the image's build, if that ran a command.
func (l *Loop) endCommand(ctx context.Context, t *track) {
	if !t.runsCommandNow() || t.isBuilding() || t.surveys > 0 {
		return
	}
	defer func() { t.command.isRunning, t.command.isEcho = false, false }()
	changes := t.files.Take()
	t.remember(changes)
	if saves := t.command.outputs.recordRound(changes.Saved); len(saves) > 0 {
		l.markChanged(ctx, t, change{saved: saves, canWait: true})
	}
	if !t.command.isEcho {
		return
	}
	for _, other := range l.planned() {
		if other != t && other.command != nil && !other.runsCommandNow() {
			changes := other.files.Take()
			other.remember(changes)
			changes.Saved = l.withoutOthersOutputs(other, changes.Saved)
			l.notice(ctx, other, changes)
		}
	}
}

func (l *Loop) withoutOthersOutputs(t *track, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		knowsIt := func(other *track) bool {
			return other != t && other.command != nil && other.command.outputs.known[path]
		}
		return t.command.besideOthers[path] >= outputAfterRounds || slices.ContainsFunc(l.images, knowsIt)
	})
}
