// Package loop decides what `devload dev` does when. Each image has its own state, which the loop moves toward the
// files on disk: it builds, loads and delivers whatever is behind.
//
// One goroutine owns all state. The steps run beside it, and hand their results back. After each piece of news, the
// loop looks at the whole state again, so no decision depends on the order in which news arrives.
package loop

import (
	"context"
	"sync"
	"time"

	"github.com/devload/devload/pkg/event"
)

// version numbers the changes of all files, in the order in which the loop heard of them.
// A piece of work has the version at which it began, and so includes every change up to that.
type version int

// Loop is the state of one `devload dev`. Its exported methods may be called from any goroutine.
type Loop struct {
	steps Steps
	tasks sync.WaitGroup
	ended chan struct{}

	mu    sync.Mutex
	inbox []func(context.Context)
	wake  chan struct{}

	// Only Run's goroutine uses the rest.

	latest  version
	project description
	images  []*track          // In the plan's order. Those that the project has dropped come last.
	byAlias map[string]*track // It has the dropped images too, since their steps may still be running.
	deploy  deployment
	waiters []*waiter
	// clusterSince is the version at which the cluster was made anew. No earlier load has reached it.
	clusterSince version
	alarm        time.Time // The earliest time at which something that is now put off can go on.
}

// New returns a loop that has yet to run.
func New(steps Steps) *Loop {
	return &Loop{
		steps: steps, ended: make(chan struct{}), wake: make(chan struct{}, 1), byAlias: map[string]*track{},
	}
}

// Run returns when ctx ends, or at once if the project cannot be read.
func (l *Loop) Run(ctx context.Context) error {
	defer close(l.ended)
	defer l.tasks.Wait()
	began := time.Now()
	plan, err := l.steps.Plan(ctx, true)
	if err != nil {
		return err
	}
	l.project.files, l.deploy.files = l.watch(ctx), l.watch(ctx)
	l.watchPlan(began, plan)
	l.adopt(ctx, plan, true)

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		l.advance(ctx)
		timer.Stop()
		if !l.alarm.IsZero() {
			timer.Reset(time.Until(l.alarm))
		}
		select {
		case <-l.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// advance takes in the news, and starts whatever can start.
func (l *Loop) advance(ctx context.Context) {
	l.alarm = time.Time{}
	l.mu.Lock()
	news := l.inbox
	l.inbox = nil
	l.mu.Unlock()
	// The files come first, so that no result passes for current when a newer save is known.
	l.takeChanges(ctx)
	for _, handle := range news {
		handle(ctx)
	}
	l.takeChanges(ctx) // A step that has ended no longer holds any back.

	// Later steps come first, so that files which keep changing cannot keep a build from its pods.
	for _, each := range l.planned() {
		l.advanceDelivery(ctx, each)
		l.advanceLoad(ctx, each)
	}
	l.answerWaiters()
	l.advanceProject(ctx)
	l.advanceDeploy(ctx)
	l.startBuilds(ctx)

	for _, each := range l.images {
		each.shown.update(ctx, string(each.name), l.statusOf(each))
	}
	l.deploy.shown.update(ctx, event.Deploy, l.deployStatus())
}

// post has Run's goroutine call handle. It never waits.
func (l *Loop) post(handle func(context.Context)) {
	l.mu.Lock()
	l.inbox = append(l.inbox, handle)
	l.mu.Unlock()
	l.nudge()
}

func (l *Loop) nudge() {
	select {
	case l.wake <- struct{}{}:
	default: // The loop is about to look anyway.
	}
}

// spawn runs work beside the loop. Run's goroutine then calls the function that work returns.
func (l *Loop) spawn(work func() (finish func(context.Context))) {
	l.tasks.Go(func() { l.post(work()) })
}

// watch returns an empty set of files, whose changes wake the loop.
func (l *Loop) watch(ctx context.Context) Files {
	files := l.steps.Watch()
	l.tasks.Go(func() {
		for {
			select {
			case <-files.Changed():
				l.nudge()
			case <-ctx.Done():
				return
			}
		}
	})
	return files
}

// hasCome reports whether a time has come. If it has not, the loop looks again then.
func (l *Loop) hasCome(at time.Time) bool {
	if !time.Now().Before(at) {
		return true
	}
	if l.alarm.IsZero() || at.Before(l.alarm) {
		l.alarm = at
	}
	return false
}

func (l *Loop) nextVersion() version {
	l.latest++
	return l.latest
}

// planned returns the images that the project has now.
func (l *Loop) planned() []*track { return l.images[:len(l.project.plan.Members)] }

// Rebuild builds the image of this whole name again, or runs the deploy command again for event.Deploy.
// An empty name means every image, and also a deploy command that has failed.
func (l *Loop) Rebuild(name string) {
	l.post(func(ctx context.Context) {
		if name == event.Deploy || name == "" && l.deploy.failure != nil {
			l.deploy.pending.add(l.nextVersion(), time.Now())
		}
		for _, each := range l.planned() {
			if name == "" || name == string(each.name) {
				l.markChanged(ctx, each, change{isUnsure: true})
			}
		}
	})
}

// NodeJoined builds and loads every image again, since the node may have another platform.
func (l *Loop) NodeJoined() {
	l.post(func(ctx context.Context) {
		for _, each := range l.planned() {
			l.markChanged(ctx, each, change{isUnsure: true, canWait: true})
		}
	})
}

// ClusterReplaced starts over, for a cluster that has none of the images and workloads.
func (l *Loop) ClusterReplaced() {
	l.post(func(ctx context.Context) {
		l.clusterSince = l.nextVersion()
		l.deploy.pending.add(l.clusterSince, time.Now())
		l.deploy.hasRun = false
		for _, each := range l.planned() {
			each.loaded, each.delivery, each.wasSaved = nil, nil, false
			l.steps.Drop(each.name)
			l.markChanged(ctx, each, change{isUnsure: true})
		}
	})
}
