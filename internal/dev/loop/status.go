package loop

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/pkg/event"
)

const waitsForDeploy = "waits for the deploy command"

// status is what the row of an image, or of the deploy command, says.
type status struct {
	state event.State
	text  string
	ports []string
	err   error
}

func failed(err error) status {
	reason, _, _ := strings.Cut(err.Error(), "\n")
	return status{state: event.StateFailed, text: reason, err: err}
}

type shownStatus struct{ last status }

// update emits the status if it is news.
func (s *shownStatus) update(ctx context.Context, name string, now status) {
	isSame := now.state == s.last.state && now.text == s.last.text && slices.Equal(now.ports, s.last.ports)
	if isSame || now.state == event.StateRemoved && s.last.state == "" {
		return
	}
	s.last = now
	event.Emit(ctx, event.Event{
		Kind: event.Status, Image: name, State: now.state, Text: now.text, Ports: now.ports, Err: now.err,
	})
}

func (l *Loop) statusOf(t *track) status {
	switch {
	case t.isDropped:
		return status{state: event.StateRemoved}
	case t.retry != nil && !t.isBuilding():
		return failed(fmt.Errorf("trying again: %w", t.retry.failure))
	case t.isBuilding():
		return status{state: event.StateBuilding}
	case t.step != nil:
		return status{state: event.StateLoading}
	case t.needsBuild() || l.project.mustReread:
		return status{state: event.StateQueued, text: l.whyQueued(t)}
	case t.built.failure != nil:
		return failed(t.built.failure)
	case t.member.OnlyNeeded:
		return status{state: event.StateIdle, text: "built for other images"}
	case t.delivery == nil || t.delivery.attempt != t.built:
		return status{state: event.StateQueued, text: waitsForDeploy}
	}
	outcome := l.outcomeOf(t)
	if outcome.State == event.StateReady && t.delivery.announced.State != event.StateReady {
		return status{state: event.StateStarting}
	}
	return status{state: outcome.State, text: outcome.Reason, ports: t.delivery.ports, err: outcome.Err}
}

// whyQueued is empty for the moment between a save and its build.
func (l *Loop) whyQueued(t *track) string {
	if base := t.awaitedBase(); base != nil {
		return "waits for " + base.name.Short()
	}
	switch {
	case !t.patientUntil.IsZero() && t.delivery != nil && t.delivery.outcome.State == event.StateStarting:
		return "waits for its pods, since a file keeps changing"
	case l.freePlaces() == 0:
		return fmt.Sprintf("waits for one of %d builds to end; see --jobs", l.project.plan.Jobs)
	}
	return ""
}
