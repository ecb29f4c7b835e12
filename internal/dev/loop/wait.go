package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/dev/control"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/event"
)

// patience is how long a waiter lets the loop try a step again, before it takes the failure for an answer.
const patience = time.Minute

var errEnded = errors.New("dev has ended")

// waiter is a call of Wait.
type waiter struct {
	names  []string
	called time.Time
	// since is the version of the call. Work that began later has read the files as they were then, or newer ones.
	since       version
	isAbandoned func() bool
	answer      chan answer
}

type answer struct {
	images []control.Image
	err    error
}

// Wait returns once the pods run the files that are on disk now, or with the reason why they will not.
// No names means all images.
func (l *Loop) Wait(ctx context.Context, names []string) ([]control.Image, error) {
	// The events of a save that was just made may be late or lost, so it looks at the files itself.
	watched := make(chan []Files, 1)
	l.post(func(context.Context) { watched <- l.allFiles() })
	all, err := receive(ctx, l, watched)
	if err != nil {
		return nil, err
	}
	var looking sync.WaitGroup
	for _, files := range all {
		looking.Go(func() { files.Look(ctx) })
	}
	looking.Wait()

	own := &waiter{names: names, isAbandoned: func() bool { return ctx.Err() != nil }, answer: make(chan answer, 1)}
	l.post(func(context.Context) {
		own.since, own.called = l.nextVersion(), time.Now()
		l.waiters = append(l.waiters, own)
		// The workload may have been applied just now.
		for _, each := range l.planned() {
			if each.delivery != nil && each.delivery.outcome.State == event.StateIdle {
				each.delivery.isOutdated = true
			}
		}
	})
	result, err := receive(ctx, l, own.answer)
	return result.images, cmp.Or(err, result.err)
}

func receive[Value any](ctx context.Context, l *Loop, from <-chan Value) (value Value, _ error) {
	select {
	case value = <-from:
		return value, nil
	case <-l.ended:
		return value, errEnded
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

// allFiles covers the images that were not asked for too, since a save may have made one of them a base.
func (l *Loop) allFiles() []Files {
	all := []Files{l.project.files, l.deploy.files}
	for _, each := range l.planned() {
		all = append(all, each.files)
	}
	return all
}

// meantBy reads names as `devload dev` does. It also takes the name that --tag has given an image.
func (l *Loop) meantBy(names []string) (images []*track, _ error) {
	loadable := slices.DeleteFunc(slices.Clone(l.planned()), func(each *track) bool { return each.member.OnlyNeeded })
	if len(names) == 0 {
		return loadable, nil
	}
	for _, name := range names {
		selected, err := l.project.plan.Request.Project.Select([]string{name})
		meant := slices.DeleteFunc(slices.Clone(loadable), func(each *track) bool {
			isIt := func(image spec.Image) bool { return image.Name == each.member.Alias }
			return !slices.ContainsFunc(selected, isIt) && name != each.member.Name && name != string(each.name)
		})
		if len(meant) == 0 {
			return nil, cmp.Or(err, problem.Usage.Errorf("dev was not started for %s; name it there too", name))
		}
		images = append(images, meant...)
	}
	return slices.DeleteFunc(loadable, func(each *track) bool { return !slices.Contains(images, each) }), nil
}

func (l *Loop) answerWaiters() {
	l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter) bool {
		result, isDecided := l.judge(w)
		if isDecided {
			w.answer <- result
		}
		return isDecided || w.isAbandoned()
	})
}

// judge gives a failure as soon as there is one, though other images are still on their way.
func (l *Loop) judge(w *waiter) (_ answer, isDecided bool) {
	if l.project.isBehind() && l.project.version < w.since {
		return answer{}, false
	}
	if l.project.failure != nil {
		return answer{err: asFailedBuild(l.project.failure)}, true
	}
	images, err := l.meantBy(w.names)
	if err != nil {
		return answer{err: err}, true
	}
	hasDeployed := !l.deployIsBehind() || l.deploy.version > w.since
	if hasDeployed && l.project.plan.Deploy != nil && l.deploy.failure != nil {
		return answer{err: l.deploy.failure}, true
	}
	if awaited := l.awaitedByDeploy(); !hasDeployed && awaited != nil && awaited.retry != nil {
		if err := l.failureOf(awaited, w); err != nil {
			return answer{err: asFailedBuild(err)}, true
		}
	}

	var result answer
	var unused []error
	for _, each := range images {
		if err := l.failureOf(each, w); err != nil {
			return answer{err: asFailedBuild(err)}, true
		}
		if !hasDeployed || each.delivery == nil || !l.includes(each, each.delivery.attempt, w) {
			continue
		}
		outcome := l.outcomeOf(each)
		switch outcome.State {
		case event.StateFailed:
			return answer{err: outcome.Err}, true
		case event.StateIdle:
			unused = append(unused, cmp.Or(outcome.Err,
				problem.NoWorkload.Errorf("no pod runs %s: %s", each.name.Short(), outcome.Reason)))
		case event.StateReady:
		default:
			continue
		}
		result.images = append(result.images, control.Image{
			Name: string(each.name), Ref: string(each.delivery.Ref), State: outcome.State,
			Workloads: outcome.Workloads, Ports: each.delivery.ports,
		})
	}
	// A project may well have an image that no pod runs, such as a base. That matters only if it was asked for.
	if len(unused) == len(images) || len(w.names) > 0 {
		result.err = errors.Join(unused...)
	}
	return result, len(result.images) == len(images)
}

// includes reports whether a build has the files that were on disk when the waiter called.
func (l *Loop) includes(t *track, made *attempt, w *waiter) bool {
	mayLackChanges := func(each *track) bool {
		return each.isBuilding() || each.surveys > 0 || l.holdsChangesBack(each)
	}
	return made.version > w.since ||
		made.version >= t.pending.version && !mayLackChanges(t) && !slices.ContainsFunc(t.bases, mayLackChanges)
}

// failureOf returns why the image will not reach the nodes. A base's own failure says more than its child's.
func (l *Loop) failureOf(t *track, w *waiter) error {
	for _, each := range append(slices.Clone(t.bases), t) {
		tries := each.retry
		if tries == nil || each != t && !tries.isBuild {
			continue
		}
		if tries.last.After(w.called) && tries.last.Sub(tries.since) >= patience {
			return fmt.Errorf("%s has kept failing for over a minute: %w", each.name.Short(), tries.failure)
		}
	}
	if t.built == nil || t.built.failure == nil || !l.includes(t, t.built, w) {
		return nil
	}
	for _, base := range t.bases {
		if base.built != nil && !base.built.hasImage {
			return errors.Join(base.built.failure, t.built.failure)
		}
	}
	return t.built.failure
}

// asFailedBuild keeps a fault in the project from passing for a mistake in wait's own command line.
func asFailedBuild(err error) error {
	if code := problem.CodeOf(err); code == problem.Usage || code == problem.Config {
		return problem.BuildFailed.Errorf("%w", err)
	}
	return err
}
