package dev

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
)

const (
	// lookPause lets the many changes of a rollout be looked at together.
	lookPause = 100 * time.Millisecond
	// A workload that strays more than mostStrays times within strayWindow is held by a program, not by the user.
	mostStrays  = 4
	strayWindow = 30 * time.Second
)

// history is what has happened to a workload since the last round of its images.
type history struct {
	strays []time.Time
	// isLeftAlone is true if something else decides the workload's image.
	isLeftAlone bool
	// failedOn is the workload as it was when a rollout failed without changing it. Another would fail alike.
	failedOn *workload.Workload
}

func (h *history) record(ended *attempt) {
	h.isLeftAlone = errors.Is(ended.err, rollout.ErrReverted) && metav1.GetControllerOf(&ended.Workload) != nil
	if ended.err != nil && !ended.result.Changed {
		h.failedOn = &ended.Workload
	}
}

// countStray counts that the workload has left the newest build, and reports whether it has done so too often.
func (h *history) countStray() bool {
	h.strays = slices.DeleteFunc(h.strays, func(at time.Time) bool { return time.Since(at) > strayWindow })
	h.strays = append(h.strays, time.Now())
	return len(h.strays) > mostStrays
}

// follow looks at the namespace after each change, until ctx ends.
func (f *follower) follow(ctx context.Context, api *kube.Client) {
	changes := kube.Wait{On: workload.SubjectsIn(f.namespace), Nudge: f.delivered, Background: true}
	api.Follow(ctx, changes, func() error {
		pods, err := f.rollOutLate(ctx, api)
		if err != nil {
			return err
		}
		images, _ := f.newest()
		f.pods.update(pods, images)
		return sleep.For(ctx, lookPause)
	})
}

// rollOutLate starts on the workloads that were applied after the last round. It returns the namespace's pods.
func (f *follower) rollOutLate(ctx context.Context, api *kube.Client) ([]corev1.Pod, error) {
	f.planning.Lock()
	defer f.planning.Unlock()
	contents, err := workload.List(ctx, api, f.namespace)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	f.lastPods = contents.Pods
	f.mu.Unlock()
	images, options := f.newest()
	rollouts := rollout.NewPlan(api, contents, images, options).Rollouts
	maps.DeleteFunc(f.workloads, func(uid types.UID, _ *history) bool {
		return !slices.ContainsFunc(rollouts, func(each *rollout.Rollout) bool { return each.Workload.UID == uid })
	})
	for _, each := range rollouts {
		if f.isDue(each) {
			started := f.start(each)
			f.background.Go(func() { f.reportAlone(started) })
		}
	}
	return contents.Pods, nil
}

// isDue needs the planning lock.
func (f *follower) isDue(r *rollout.Rollout) bool {
	uid := r.Workload.UID
	f.mu.Lock()
	isBusy := f.running[uid] != nil || f.isSyncing
	f.mu.Unlock()
	past := f.workloads[uid]
	switch {
	case isBusy:
		return false
	case past == nil:
		f.workloads[uid] = &history{}
		// A bare pod that starts from the newest build needs no change, which would only restart it.
		return r.Workload.Kind != workload.Pod || r.HasStrayed()
	case past.isLeftAlone, past.failedOn != nil && past.failedOn.Generation == r.Workload.Generation, !r.HasStrayed():
		return false
	case past.countStray():
		past.isLeftAlone = true
		fail(f.ctx, fmt.Errorf(
			"something keeps setting %s back to another image, so it is left alone until the next save", r.Workload))
		return false
	}
	return true
}

// reportAlone reports a rollout that no round's line covers.
func (f *follower) reportAlone(started *attempt) {
	<-started.ended
	switch {
	case started.wasReplaced:
	case started.err != nil:
		failAndWatch(f.ctx, started.err)
	default:
		event.Emit(f.ctx, event.Event{Kind: event.Ready, Workload: &started.result})
	}
}
