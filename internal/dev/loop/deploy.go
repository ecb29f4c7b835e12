package loop

import (
	"context"
	"reflect"
	"time"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/event"
)

// deployment is the state of the project's deploy command.
type deployment struct {
	files     Files
	pending   pending
	isRunning bool
	outputs   outputs // Such as the charts that Helm fetches.

	hasRun  bool // It has ended at least once on this cluster.
	version version
	failure error
	shown   shownStatus
}

func (l *Loop) adoptDeploy(command *spec.Deploy) {
	if !reflect.DeepEqual(command, l.project.plan.Deploy) {
		l.deploy.pending.add(l.nextVersion(), time.Now())
		l.deploy.failure = nil
		// The first run may be long, and an edit during it must not pass for an output.
		l.deploy.outputs = outputs{known: map[string]bool{}}
	}
}

func (l *Loop) takeDeployChanges() {
	if l.deploy.isRunning {
		return
	}
	changes := l.deploy.files.Take()
	for _, path := range changes.Saved {
		l.deploy.outputs.forget(path)
	}
	if hasSave(changes) {
		l.deploy.pending.addSave(l.nextVersion(), changes.At)
	}
}

func (l *Loop) deployIsBehind() bool {
	return l.project.plan.Deploy != nil && l.deploy.pending.version > l.deploy.version
}

// awaitedByDeploy returns an image whose first load is still to come. Its pods could not start before that.
// An image whose build has failed does not keep the other services from being deployed.
func (l *Loop) awaitedByDeploy() *track {
	for _, each := range l.planned() {
		hasFailed := each.builtVersion() > l.clusterSince && each.built.failure != nil
		if !each.member.OnlyNeeded && each.loaded == nil && !hasFailed {
			return each
		}
	}
	return nil
}

// advanceDeploy never cancels the command, since Helm would be left with a release that is pending.
func (l *Loop) advanceDeploy(ctx context.Context) {
	d := &l.deploy
	if !l.deployIsBehind() || d.isRunning || l.project.isBehind() || l.awaitedByDeploy() != nil ||
		!l.hasCome(d.pending.restAt) {
		return
	}
	d.pending.begin()
	d.isRunning = true
	included, command, began := l.nextVersion(), *l.project.plan.Deploy, time.Now()
	l.spawn(func() func(context.Context) {
		err := l.steps.Deploy(ctx, command)
		took := time.Since(began)
		d.files.Look(ctx) // What the command wrote must not come later, and pass for a save.
		return func(ctx context.Context) {
			d.isRunning, d.version, d.failure = false, included, err
			d.hasRun = included > l.clusterSince
			if saves := d.outputs.recordRound(d.files.Take().Saved); len(saves) > 0 {
				d.pending.addSave(l.nextVersion(), time.Now())
			}
			if err != nil {
				failAndWatch(ctx, event.Deploy, err)
			} else {
				event.Emit(ctx, event.Event{Kind: event.Deployed, Duration: took})
			}
			for _, each := range l.planned() {
				if each.delivery != nil {
					each.delivery.isOutdated = true
				}
			}
		}
	})
}

func (l *Loop) deployStatus() status {
	switch {
	case l.project.plan.Deploy == nil:
		return status{state: event.StateRemoved}
	case l.deploy.isRunning:
		return status{state: event.StateStarting, text: "runs"}
	case l.deployIsBehind() && l.awaitedByDeploy() != nil:
		return status{state: event.StateQueued, text: "waits for " + l.awaitedByDeploy().name.Short()}
	case l.deployIsBehind():
		return status{state: event.StateQueued}
	case l.deploy.failure != nil:
		return failed(l.deploy.failure)
	}
	return status{state: event.StateReady}
}
