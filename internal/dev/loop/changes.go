package loop

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/dev/watch"
	"github.com/devload/devload/pkg/event"
)

const (
	// quietTime is how long saves must pause before they count as one burst.
	quietTime = 50 * time.Millisecond
	// longestBurst is how long saves that never pause can put off the work.
	longestBurst = time.Second
	// mostCuts is how many builds in a row a save may make useless. The next build runs to its end, and is loaded.
	mostCuts = 3
	// mostSyncedCuts is that for a synced image. Its pods get each save at once, and a build would hold the next up.
	mostSyncedCuts = 30
	// mostPaths bounds the paths that are kept for a build. Beyond it, a patch build looks at every file.
	mostPaths = 10_000
)

// pending is the changes that some work has yet to take in.
type pending struct {
	version version   // Of the newest change.
	first   time.Time // When the oldest one was made. It is zero if work on all of them has begun.
	last    time.Time // When the loop heard of the newest.
	restAt  time.Time // When the burst of changes counts as over.
}

// add takes a change that needs no pause.
func (p *pending) add(v version, at time.Time) {
	p.version, p.last = v, time.Now()
	if p.first.IsZero() {
		p.first, p.restAt = at, at
	}
}

// addSave takes a change that may be one of a burst.
func (p *pending) addSave(v version, at time.Time) {
	p.add(v, at)
	p.restAt = time.Now().Add(quietTime)
	if latest := p.first.Add(longestBurst); p.restAt.After(latest) {
		p.restAt = latest
	}
}

// begin returns when the oldest change was made.
func (p *pending) begin() (first time.Time) {
	first, p.first = p.first, time.Time{}
	if first.IsZero() {
		return time.Now()
	}
	return first
}

// disk is what the loop knows of an image's files.
type disk struct {
	files   Files
	pending pending
	// urgent is the version of the newest change that makes older work useless.
	urgent version
	// patientUntil is set while only restless files have changed. Until then, their round waits for starting pods.
	patientUntil time.Time
	wasSaved     bool // The user has saved a file since the loop began on this cluster.

	changed  map[string]bool // The paths for the next order.
	isUnsure bool
	restless restlessFiles

	// surveys counts those that are running or due. Until they end, a change may be unknown.
	surveys int
	// firstSurveys counts those that are for new settings. A build before their end could miss a save.
	firstSurveys int
	surveying    chan struct{} // It is closed when the latest survey has ended.
	command      *command      // It is set if the build may write to its own inputs.
}

// change is a reason to build an image again.
type change struct {
	saved    []string  // The paths, if files are the reason.
	at       time.Time // Zero means now.
	isUnsure bool      // Any file may have changed.
	// canWait is true if work on older files is still worth finishing.
	canWait    bool
	isRestless bool
}

func (l *Loop) takeChanges(ctx context.Context) {
	if changes := l.project.files.Take(); hasSave(changes) {
		l.project.pending.addSave(l.nextVersion(), changes.At)
		l.project.mustReread = true
	}
	l.takeDeployChanges()
	for _, each := range l.planned() {
		if !l.holdsChangesBack(each) {
			l.notice(ctx, each, each.files.Take())
		}
	}
}

func hasSave(changes watch.Changes) bool { return len(changes.Saved) > 0 }

func (l *Loop) notice(ctx context.Context, t *track, changes watch.Changes) {
	t.remember(changes)
	// A build may have read a file that is gone again, and no later change would show that.
	if t.command == nil && !hasSave(changes) && len(changes.Fleeting) > 0 {
		l.markChanged(ctx, t, change{saved: changes.Fleeting, canWait: true})
	}
	if !hasSave(changes) {
		return
	}
	found := change{saved: changes.Saved, at: changes.At}
	if t.command != nil {
		found.canWait = l.noticeInCommand(t, changes.Saved)
	}
	restless := t.restless.note(changes.Saved)
	for _, path := range restless {
		t.nameRestless(ctx, path)
	}
	found.isRestless = len(restless) == len(changes.Saved)
	l.markChanged(ctx, t, found)
}

// remember keeps the paths for the next build, including those that start none.
func (t *track) remember(changes watch.Changes) {
	for _, path := range slices.Concat(changes.Saved, changes.Quiet, changes.Fleeting) {
		t.changed[path] = true
	}
	if changes.IsPartial || len(t.changed) > mostPaths {
		t.isUnsure = true
		clear(t.changed)
	}
}

// takeForOrder hands the remembered paths on. A command writes during its own build, which is too late for a list.
func (t *track) takeForOrder() (changed []string, isUnsure bool) {
	changed, isUnsure = slices.Collect(maps.Keys(t.changed)), t.isUnsure || t.command != nil
	t.changed, t.isUnsure = map[string]bool{}, false
	return changed, isUnsure
}

// markChanged puts an image behind, and with it the images that need it.
func (l *Loop) markChanged(ctx context.Context, t *track, found change) {
	v := l.nextVersion()
	if found.at.IsZero() {
		found.at = time.Now()
	}
	t.isUnsure = t.isUnsure || found.isUnsure
	t.fallBehind(ctx, v, found)
	for _, alias := range t.member.Children {
		l.byAlias[alias].fallBehind(ctx, v, found)
	}
}

func (t *track) fallBehind(ctx context.Context, v version, found change) {
	isFirst := t.pending.first.IsZero()
	// A restless file would never let the burst end.
	if len(found.saved) == 0 || found.isRestless && !isFirst {
		t.pending.add(v, found.at)
	} else {
		t.pending.addSave(v, found.at)
	}
	t.wasSaved = t.wasSaved || len(found.saved) > 0

	switch {
	case found.isRestless && (isFirst || !t.patientUntil.IsZero()):
		t.patientUntil = time.Now().Add(restlessPause)
	case found.isRestless:
	default:
		t.patientUntil = time.Time{}
	}
	if t.isBuilding() && t.step.isFollowUp {
		t.step.cancel()
	}
	switch {
	case found.isRestless || found.canWait:
	case t.cuts >= t.allowedCuts() && len(found.saved) > 0:
		if t.isBuilding() {
			t.nameRestless(ctx, found.saved[0])
		}
	default:
		t.urgent = v
		// A command that is cut off may leave its folder in a state that its next run trusts.
		if t.isBuilding() && t.command == nil {
			t.step.cancel()
		}
	}
}

func (t *track) allowedCuts() int {
	if t.built != nil && t.built.IsSynced {
		return mostSyncedCuts
	}
	return mostCuts
}

func (t *track) nameRestless(ctx context.Context, path string) {
	if t.restless.isNewlyNamed(path) {
		event.Notef(event.About(ctx, string(t.name)), "%s keeps changing, so %s finishes each build before it starts "+
			"the next; if the image does not need that file, list it in .dockerignore", hostpath.Shorten(path),
			t.name.Short())
	}
}
