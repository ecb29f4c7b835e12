package loop

import (
	"context"
	"errors"
	"time"

	"github.com/devload/devload/internal/dev/follow"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// track is the state of one image: what is on disk, what was built, what the nodes have, and what the pods run.
type track struct {
	name      image.Name
	member    session.Member
	bases     []*track // All that it needs, directly or through others.
	isDropped bool

	disk
	built    *attempt // The latest build that has ended by itself, whether or not it failed.
	loaded   *attempt // The latest build that the nodes have.
	delivery *delivery

	step  *step // The build or load that is running.
	retry *retry
	// cuts counts the builds in a row that a newer save has made useless.
	cuts int
	// needsWhole is true if the loaded build hides a deleted file, so that a whole build of the same files must follow.
	needsWhole bool
	shown      shownStatus
}

// attempt is a build that has ended.
type attempt struct {
	Product
	version version
	saved   time.Time
	failure error // Of the build or of its load, if trying again would not help.
	// hasImage is true if the build itself has succeeded.
	hasImage bool
}

// step is a build or a load that is running.
type step struct {
	isBuild bool
	// isFollowUp marks the whole build behind a patch build. The pods have its files, so any change cancels it.
	isFollowUp bool
	cancel     context.CancelFunc
}

// delivery is a loaded build that the pods are to run.
type delivery struct {
	*attempt
	began time.Time
	// unsettled is when the pods last stopped being ready, or first appeared.
	unsettled  time.Time
	outcome    follow.Outcome
	ports      []string
	knowsPorts bool
	// isOutdated is true if the cluster has changed, so that the outcome may no longer hold.
	isOutdated bool
	// announced is the last result that the user was told of. Its state is empty until the round has ended.
	announced follow.Outcome
}

// isBuilding is also true while a build is being cancelled.
func (t *track) isBuilding() bool { return t.step != nil && t.step.isBuild }

func (t *track) builtVersion() version {
	if t.built == nil {
		return 0
	}
	return t.built.version
}

// The pauses before a step is tried again double from the first to the longest.
const firstPause, longestPause = time.Second, 10 * time.Second

// retry is a failure whose cause may pass.
type retry struct {
	failure error
	isBuild bool
	since   time.Time // When the first failure of the row happened.
	last    time.Time
	pause   time.Duration
}

func (r *retry) at() time.Time { return r.last.Add(r.pause) }

func isPassing(err error) bool {
	_, isMarked := errors.AsType[passingError](err)
	return isMarked
}

// putOff plans the next try. It shows the failure only once, unless a save comes between.
func (t *track) putOff(ctx context.Context, failure error, isBuild bool) {
	if t.retry == nil || t.retry.isBuild != isBuild {
		t.retry = &retry{isBuild: isBuild, since: time.Now()}
		event.Emit(ctx, event.Event{Kind: event.Failed, Image: string(t.name), Err: failure})
		event.Notef(ctx, "%s is tried again until that passes", t.name.Short())
	}
	t.retry.failure, t.retry.last = failure, time.Now()
	t.retry.pause = min(max(2*t.retry.pause, firstPause), longestPause)
}

// failAndWatch shows a failure that the loop does nothing about until the user acts.
func failAndWatch(ctx context.Context, name string, failure error) {
	event.Emit(ctx, event.Event{Kind: event.Failed, Image: name, Err: failure})
	event.Emit(ctx, event.Event{Kind: event.Watching})
}
