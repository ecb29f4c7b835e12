package loop

import (
	"context"
	"slices"
	"time"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/event"
)

// startBuilds gives the free places to the images that have waited longest.
func (l *Loop) startBuilds(ctx context.Context) {
	var due []*track
	for _, each := range l.planned() {
		if each.needsBuild() && l.mayBuild(each) {
			due = append(due, each)
		}
	}
	slices.SortStableFunc(due, func(a, b *track) int { return a.pending.first.Compare(b.pending.first) })
	for _, each := range due[:min(len(due), l.freePlaces())] {
		l.startBuild(ctx, each)
	}
}

func (l *Loop) freePlaces() int {
	free := l.project.plan.Jobs
	for _, each := range l.images {
		if each.isBuilding() {
			free--
		}
	}
	return max(free, 0)
}

func (t *track) needsBuild() bool { return t.pending.version > t.builtVersion() || t.needsWhole }

func (l *Loop) mayBuild(t *track) bool {
	if t.step != nil || t.firstSurveys > 0 || t.runsCommandNow() || l.project.isBehind() || t.awaitedBase() != nil {
		return false
	}
	if t.retry != nil && t.retry.isBuild && !l.hasCome(t.retry.at()) {
		return false
	}
	isPatient := t.delivery != nil && t.delivery.outcome.State == event.StateStarting && !t.delivery.IsSynced
	if isPatient && !l.hasCome(t.patientUntil) {
		return false
	}
	return l.hasCome(t.pending.restAt)
}

// awaitedBase returns a base whose next build the image must wait for, if there is one.
// A base with a restless file is never up to date. Its build will do if no urgent change has come since, and if it is
// newer than the image's own last build. A base's survey may yet find a change, so that is awaited too.
func (t *track) awaitedBase() *track {
	for _, base := range t.bases {
		has := base.builtVersion()
		if base.surveys > 0 || has < base.pending.version && (has < base.urgent || has <= t.builtVersion()) {
			return base
		}
	}
	return nil
}

func (l *Loop) startBuild(ctx context.Context, t *track) {
	order := Order{Request: l.project.plan.Request, Member: t.member}
	order.Saved, order.LastSaved = t.pending.begin(), t.pending.last
	order.Changed, order.IsUnsure = t.takeForOrder()
	order.Whole = t.needsWhole && t.pending.version <= t.builtVersion()
	t.patientUntil = time.Time{}
	included := l.nextVersion()
	for _, base := range t.bases {
		order.Bases = append(order.Bases,
			session.Base{Member: base.member, Build: base.built.Build, HasFailed: !base.built.hasImage})
		if base.built.version < base.pending.version {
			included = min(included, base.built.version)
		}
	}
	if t.command != nil {
		t.command.isRunning = true
	}

	building, cancel := context.WithCancel(event.About(ctx, string(t.name)))
	t.step = &step{isBuild: true, isFollowUp: order.Whole, cancel: cancel}
	began := time.Now()
	l.spawn(func() func(context.Context) {
		defer cancel()
		product, err := l.steps.Build(building, order)
		wasCancelled := err != nil && building.Err() != nil
		return func(ctx context.Context) {
			t.step = nil
			if t.isDropped {
				return
			}
			made := &attempt{Product: product, version: included, saved: order.Saved, hasImage: err == nil}
			l.finishBuild(ctx, t, order, made, err, wasCancelled)
			l.surveyBuild(ctx, t, began, err != nil && !wasCancelled)
		}
	})
}

func (l *Loop) finishBuild(ctx context.Context, t *track, order Order, made *attempt, err error, wasCancelled bool) {
	switch {
	case wasCancelled && order.Whole:
		return
	case wasCancelled:
		t.cuts++
		return
	case isPassing(err):
		t.pending.add(t.pending.version, order.Saved)
		t.putOff(ctx, err, true)
		return
	case err != nil:
		made.failure = err
		failAndWatch(ctx, string(t.name), err)
	}
	t.built, t.retry, t.needsWhole = made, nil, false
	t.cuts++
	if made.version >= t.urgent || err != nil {
		t.cuts = 0
	}
	if made.Bases != nil && !isSameSet(made.Bases, t.member.Bases) {
		l.project.pending.add(l.nextVersion(), time.Now())
	}
	if order.Whole {
		// An extra name is still on the patch build.
		for _, alias := range t.member.Children {
			l.markChanged(ctx, l.byAlias[alias], change{canWait: true})
		}
	}
}

func isSameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
