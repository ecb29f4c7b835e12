package loop

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/devload/devload/internal/dev/follow"
	"github.com/devload/devload/pkg/event"
)

// advanceDelivery hands the loaded build to the cluster, but not while a newer one is on its way. A sync may have
// put that into the containers already, and the older build would replace them.
func (l *Loop) advanceDelivery(ctx context.Context, t *track) {
	last := t.delivery
	isNew := last == nil || last.attempt != t.loaded
	switch {
	case t.loaded == nil || l.awaitsDeploy(t):
	case isNew && t.step != nil:
	case isNew:
		l.deliver(t, &delivery{attempt: t.loaded, began: time.Now()})
	case last.isOutdated && t.step == nil && !t.needsBuild() && !t.needsLoad():
		l.deliver(t, &delivery{attempt: t.loaded, began: last.began, announced: last.announced})
	default:
		l.announce(ctx, t)
	}
}

// awaitsDeploy holds the first build back. Otherwise its pods would start once for the rollout, and once more for
// the manifests. A save does not wait, since the deploy command itself waits for the slowest image.
func (l *Loop) awaitsDeploy(t *track) bool {
	return l.project.plan.Deploy != nil && !l.deploy.hasRun && !t.wasSaved
}

func (l *Loop) deliver(t *track, own *delivery) {
	own.outcome.State, own.unsettled = event.StateStarting, time.Now()
	t.delivery = own
	l.steps.Deliver(own.Build, func(outcome follow.Outcome) {
		l.post(func(ctx context.Context) {
			if own.outcome.State == event.StateReady || own.outcome.State == event.StateIdle {
				own.unsettled = time.Now()
			}
			own.outcome = outcome
			if outcome.State == event.StateStarting && own.announced.State == event.StateReady {
				own.announced = outcome // New pods are starting, as after an apply, so their readiness is news.
			}
			if t.delivery == own && len(outcome.Pods) > 0 {
				l.findPorts(ctx, own)
			}
		})
	})
}

func (l *Loop) findPorts(ctx context.Context, own *delivery) {
	pods := own.outcome.Pods
	l.spawn(func() func(context.Context) {
		ports := l.steps.Ports(ctx, pods)
		return func(context.Context) { own.ports, own.knowsPorts = ports, true }
	})
}

// outcomeOf is the outcome of the image's delivery. Workloads that are missing may yet come from the deploy command.
func (l *Loop) outcomeOf(t *track) follow.Outcome {
	outcome := t.delivery.outcome
	switch {
	case t.delivery.isOutdated, outcome.State == event.StateReady && len(outcome.Pods) > 0 && !t.delivery.knowsPorts:
		return follow.Outcome{State: event.StateStarting}
	case outcome.State == event.StateIdle && l.deployIsBehind():
		return follow.Outcome{State: event.StateStarting, Reason: waitsForDeploy}
	}
	return outcome
}

// announce emits the end of the round, and after that each change between ready and failed.
func (l *Loop) announce(ctx context.Context, t *track) {
	own, outcome := t.delivery, l.outcomeOf(t)
	isSame := outcome.State == own.announced.State && fmt.Sprint(outcome.Err) == fmt.Sprint(own.announced.Err)
	if outcome.State == event.StateStarting || isSame {
		return
	}
	isCurrent := own.version >= t.pending.version
	if outcome.State == event.StateReady && isCurrent && (l.holdsChangesBack(t) || l.project.isBehind()) {
		return // The changes that have yet to be judged may put the image behind.
	}
	isEndOfRound := own.announced.State == ""
	own.announced = outcome
	switch {
	case isEndOfRound:
		t.endRound(ctx, outcome, isCurrent)
	case outcome.State == event.StateFailed:
		failAndWatch(ctx, string(t.name), outcome.Err)
	case outcome.State == event.StateReady && isCurrent:
		for _, each := range outcome.Workloads {
			each.Took = time.Since(own.unsettled)
			event.Emit(ctx, event.Event{
				Kind: event.Ready, Image: string(t.name), Ref: string(own.Ref), Workload: &each, Ports: own.ports,
			})
		}
	}
}

func (t *track) endRound(ctx context.Context, outcome follow.Outcome, isCurrent bool) {
	own := t.delivery
	if outcome.State == event.StateReady && !isCurrent {
		outcome.State = event.StateQueued
	}
	event.Emit(ctx, event.Event{
		Kind: event.RoundEnded, Image: string(t.name), Ref: string(own.Ref), State: outcome.State, Err: outcome.Err,
		Duration: time.Since(own.saved), Ports: own.ports,
		Round: &event.Round{
			Images: []string{string(own.Name)}, Workloads: outcome.Workloads,
			Build: own.Took, Load: own.LoadTook, Rollout: time.Since(own.began),
		},
	})
	if outcome.State == event.StateFailed {
		event.Emit(ctx, event.Event{Kind: event.Watching})
	}
	event.Detailf(ctx, "%d goroutines", runtime.NumGoroutine())
}
