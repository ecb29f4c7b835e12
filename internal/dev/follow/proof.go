package follow

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/internal/workload/podnews"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

const (
	// timeToCrash is how long a container must be seen running, if nothing else shows that it has started well.
	// The kubelet looks for exits once a second.
	timeToCrash = 1200 * time.Millisecond
	// timeToReload is how long after a sync's load the old program may still answer, since its reloader has yet to act.
	timeToReload = time.Second
	// longestReload is how long a synced program may leave its port closed. A compiler may run in the container.
	longestReload = 30 * time.Second
	// The pause between two tries of a port doubles. The longest is for a program that has failed.
	firstKnockPause, usualKnockPause, longestKnockPause = 50 * time.Millisecond, 400 * time.Millisecond, 5 * time.Second
)

// proof holds back "ready" where the kubelet's word does not show that the program works.
//
// A container without a probe is ready from its start, so it must answer on its port, or stay up for a moment.
// A synced container is ready from before the sync, so it must answer again once its reloader has had time to act.
type proof struct {
	api     func() *kube.Client
	running *sync.WaitGroup
	// answered has a value when a trial has ended.
	answered chan struct{}

	mu         sync.Mutex
	containers map[string]*trial // The key is a container's ID.
	build      loaders.ImageReport
	synced     *livesync.Ledger // It is nil unless the image is synced.
	delivered  time.Time
	hasLooked  bool // The present delivery has been checked before.
}

// trial is what is known about one run of a container.
type trial struct {
	container rollout.Container
	door      *door // It is nil if the container has no port to try.
	// hasAnswered is true if the door has ever answered, so that its silence means something.
	hasAnswered bool
	// hasBeenSynced is true from a sync's beginning until the container has proved itself after it.
	hasBeenSynced bool
	isProven      bool
	since         time.Time
	silence       error // It is why the last try got no answer.
	// knocking ends when the tries that are under way do. It is nil if there have been none.
	knocking     context.Context //nolint:containedctx // It is a signal, and belongs to no call.
	stopKnocking context.CancelFunc
}

func newProof(api func() *kube.Client, running *sync.WaitGroup) *proof {
	return &proof{api: api, running: running, answered: make(chan struct{}, 1), containers: map[string]*trial{}}
}

// noteSync learns which doors answer before the files change. The sync does not wait for that.
func (p *proof) noteSync(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.containers {
		each.stop()
		each.hasBeenSynced = true
		p.learnDoor(ctx, each)
	}
}

func (p *proof) noteDelivery(build loaders.ImageReport, synced *livesync.Ledger) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if synced != nil && !synced.Covers(build.OwnName()) {
		synced = nil
	}
	isNewBuild := build.ID != p.build.ID
	p.build, p.synced, p.delivered, p.hasLooked = build, synced, time.Now(), false
	for _, each := range p.containers {
		each.stop()
		if each.hasBeenSynced && (isNewBuild || !each.isProven) {
			each.isProven, each.since, each.silence = false, p.delivered, nil
		} else {
			each.hasBeenSynced = false
		}
	}
}

// check returns the standing as it is, unless a container has yet to prove itself.
func (p *proof) check(ctx context.Context, standing rollout.Standing, last Outcome) rollout.Standing {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		return standing // The trials may be the next delivery's by now.
	}
	trials := p.update(ctx, standing.Containers)
	for _, each := range trials {
		// The kubelet's probe fails too after a while, and the workload then looks like one that is starting.
		hasStopped := standing.State == event.StateStarting && each.hasBeenSynced && each.silence != nil
		if standing.State != event.StateReady && !hasStopped {
			continue
		}
		reason, again := each.awaits()
		if reason == "" {
			continue
		}
		standing.State, standing.Reason, standing.Again = event.StateStarting, reason, again
		pod := each.container.Pod
		switch {
		case !time.Now().Before(again):
			standing.State, standing.Again = event.StateFailed, time.Time{}
			standing.Reason = fmt.Sprintf("%s does not answer since the sync", each.door)
			standing.Err = problem.RolloutFailed.Errorf("%s of pod %s has not answered in the %s since the sync: %w; "+
				"see its log for why the program has stopped", each.door, pod.Name, longestReload, each.silence)
			standing.Err = podnews.InContainer(standing.Err, pod, each.container.Name)
		case last.State == event.StateFailed && kube.StatusOf(pod, each.container.Name).RestartCount > 0:
			// A crash loop is one failure, though the container is up for a moment in each turn.
			standing.State, standing.Reason, standing.Err = last.State, last.Reason, last.Err
		}
		standing.Workloads = notReady(standing.Workloads)
		break
	}
	return standing
}

func notReady(workloads []event.Workload) (changed []event.Workload) {
	for _, each := range workloads {
		each.Ready = false
		changed = append(changed, each)
	}
	return changed
}

// update begins the trials of the running containers that need one, and forgets the other containers.
func (p *proof) update(ctx context.Context, containers []rollout.Container) (trials []*trial) {
	current := map[string]bool{}
	for _, container := range containers {
		status := kube.StatusOf(container.Pod, container.Name)
		if status.State.Running == nil {
			continue
		}
		each := p.containers[status.ContainerID]
		if each == nil {
			each = &trial{since: time.Now(), door: doorOf(container)}
			wasThere := !p.hasLooked && !rollout.HasJustStarted(status) && status.RestartCount == 0
			each.isProven = hasProbe(container) || wasThere
			if _, isSynced := workload.SyncedTo(container.Pod, container.Name); isSynced {
				each.hasBeenSynced, each.isProven = true, false
			}
			p.containers[status.ContainerID] = each
		}
		each.container = container
		current[status.ContainerID], trials = true, append(trials, each)
		switch {
		case !each.isProven && each.door != nil && (each.knocking == nil || each.knocking.Err() != nil):
			p.startKnocking(ctx, each)
		case p.synced != nil && each.knocking == nil:
			each.knocking = ctx
			p.learnDoor(ctx, each)
		}
	}
	p.hasLooked = true
	maps.DeleteFunc(p.containers, func(id string, each *trial) bool {
		if !current[id] {
			each.stop()
		}
		return !current[id]
	})
	return trials
}

// awaits says what the container has yet to do, and until when. The reason is empty once it has proved itself.
func (t *trial) awaits() (reason string, until time.Time) {
	switch {
	case t.isProven:
	case t.hasBeenSynced && t.door != nil && (t.door.isProbed || t.hasAnswered):
		if t.silence == nil {
			return "checks the program after the sync", time.Now().Add(longestReload)
		}
		return fmt.Sprintf("waits for %s to answer after the sync", t.door), t.since.Add(longestReload)
	case time.Since(t.since) < timeToCrash:
		return "checks that the program stays up", t.since.Add(timeToCrash)
	default:
		t.pass()
	}
	return "", time.Time{}
}

func (t *trial) pass() {
	t.isProven, t.hasBeenSynced = true, false
	t.stop()
}

func (t *trial) stop() {
	if t.stopKnocking != nil {
		t.stopKnocking()
	}
}

// learnDoor tries a door once in the background. It needs the lock.
func (p *proof) learnDoor(ctx context.Context, t *trial) {
	if t.door == nil || t.door.isProbed || t.hasAnswered {
		return
	}
	door, pod := t.door, t.container.Pod
	p.running.Go(func() {
		if door.knock(ctx, p.api(), pod, false) == nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			t.hasAnswered = true
		}
	})
}

// startKnocking tries the door until it answers, or the trial is stopped. It needs the lock.
func (p *proof) startKnocking(ctx context.Context, t *trial) {
	ctx, stop := context.WithCancel(ctx)
	t.knocking, t.stopKnocking = ctx, stop
	door, pod, since, pause := t.door, t.container.Pod, t.since, time.Duration(0)
	isHasty := !t.hasBeenSynced // After a sync, the door is the only evidence.
	if t.hasBeenSynced {
		pause = time.Until(since.Add(timeToReload))
	}
	p.running.Go(func() {
		for next := firstKnockPause; sleep.For(ctx, pause) == nil; next *= 2 {
			p.record(ctx, t, door.knock(ctx, p.api(), pod, isHasty))
			next = min(next, longestKnockPause)
			if time.Since(since) < longestReload {
				next = min(next, usualKnockPause)
			}
			pause = next
		}
	})
}

func (p *proof) record(ctx context.Context, t *trial, silence error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	switch {
	case silence == nil:
		t.hasAnswered = true
		t.pass()
	case isUnreachable(silence):
		// Nothing can be learned through this door, so the container only has to stay up.
		t.door, t.silence = nil, nil
		t.stop()
	default:
		t.silence = silence
	}
	select {
	case p.answered <- struct{}{}:
	default:
	}
}
