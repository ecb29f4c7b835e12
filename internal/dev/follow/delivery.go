package follow

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

const (
	firstRetryPause, longestRetryPause = 200 * time.Millisecond, 5 * time.Second
	// outageLimit is how long the API server may fail before the outcome does. The tries go on after that.
	outageLimit = time.Minute
	// suspectSilence is how long a rollout may bring no news before the cluster is listed. The watch may be silently
	// dead, as behind a proxy that buffers.
	suspectSilence = 2 * time.Second
)

// delivery follows one build, until a newer one takes its place.
type delivery struct {
	follower *Follower
	image    *followed
	build    loaders.ImageReport
	tracker  *rollout.Tracker
	report   func(Outcome)
	cancel   context.CancelFunc
	// hasEnded is true while no rollout is under way, since the pods are ready or have failed.
	hasEnded atomic.Bool

	// The rest is for the goroutine that calls run.
	last         Outcome
	failingSince time.Time
}

func (d *delivery) run(ctx context.Context) {
	pause := firstRetryPause
	for ctx.Err() == nil {
		err := d.follower.client.use(ctx, d.follow)
		if err == nil {
			continue // The client has been replaced, or ctx has ended.
		}
		if d.failingSince.IsZero() {
			d.failingSince, pause = time.Now(), firstRetryPause
		}
		if kube.IsOutage(err) && time.Since(d.failingSince) < outageLimit || time.Since(d.failingSince) < pause {
			d.publish(ctx, Outcome{State: event.StateStarting, Reason: "waits for the API server"})
		} else {
			d.publish(ctx, Outcome{State: event.StateFailed, Reason: "the API server fails", Err: err})
		}
		_ = sleep.For(ctx, pause) // The loop ends with ctx.
		pause = min(2*pause, longestRetryPause)
	}
}

// follow takes a step after each change. It returns when ctx ends, or with a failure that may pass.
func (d *delivery) follow(ctx context.Context, api *kube.Client) error {
	f := d.follower
	defer d.announce(nil)
	if err := f.view.Refresh(ctx, api); err != nil {
		return fmt.Errorf("list the workloads: %w", err)
	}
	for {
		// The scene comes first, so that it cannot show a sync which begins after the check.
		scene, next := f.scene()
		var again time.Time
		if ctx.Err() == nil && !f.isSyncing(d.image) {
			standing, err := d.tracker.Step(ctx, scene)
			if err != nil {
				return err
			}
			d.failingSince = time.Time{}
			d.announce(standing.Successions)
			d.hasEnded.Store(standing.State != event.StateStarting)
			standing = d.image.proof.check(ctx, standing, d.last)
			again = standing.Again
			if !f.isSyncing(d.image) {
				d.publish(ctx, outcomeOf(standing))
			}
		}
		if err := d.await(ctx, api, next, again); err != nil {
			return err
		}
	}
}

// announce says which pods this build replaces, so that their Leases are handed over. A sync leaves that open.
func (d *delivery) announce(successions []rollout.Succession) {
	f := d.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	if d.image.syncs == 0 {
		f.leases.Follow(d.build.OwnName(), successions)
	}
}

// await returns when the outcome may have changed.
func (d *delivery) await(ctx context.Context, api *kube.Client, next news, again time.Time) error {
	var alarm, silence <-chan time.Time
	if !again.IsZero() {
		alarm = time.After(time.Until(again))
	}
	if !d.hasEnded.Load() && !d.follower.isSyncing(d.image) {
		silence = time.After(suspectSilence)
	}
	select {
	case <-next.ofCluster:
	case <-next.ofBuilds:
	case <-d.image.proof.answered:
	case <-alarm:
	case <-silence:
		if err := d.follower.refreshAfterSilence(ctx, api); err != nil {
			return fmt.Errorf("list the workloads: %w", err)
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// refreshAfterSilence lists the cluster once for all the deliveries that have met the same silence.
func (f *Follower) refreshAfterSilence(ctx context.Context, api *kube.Client) error {
	f.mu.Lock()
	isDue := time.Since(f.lastRefresh) >= suspectSilence
	if isDue {
		f.lastRefresh = time.Now()
	}
	f.mu.Unlock()
	if !isDue {
		return nil
	}
	return f.view.Refresh(ctx, api)
}

func outcomeOf(standing rollout.Standing) Outcome {
	outcome := Outcome{State: standing.State, Reason: standing.Reason, Err: standing.Err, Workloads: standing.Workloads}
	for _, each := range standing.Containers {
		outcome.Pods = append(outcome.Pods, each.Pod)
	}
	outcome.Pods = slices.CompactFunc(outcome.Pods, isSamePod)
	return outcome
}

func isSamePod(a, b corev1.Pod) bool { return a.UID == b.UID }

// publish reports an outcome that differs from the last. A failure that goes on for the same reason is reported once.
func (d *delivery) publish(ctx context.Context, outcome Outcome) {
	last := d.last
	d.last = outcome
	isSame := outcome.State == last.State && outcome.Reason == last.Reason
	if isSame && outcome.State == event.StateReady {
		isSame = slices.Equal(outcome.Workloads, last.Workloads) && slices.EqualFunc(outcome.Pods, last.Pods, isSamePod)
	}
	if !isSame && ctx.Err() == nil {
		d.report(outcome)
	}
}
