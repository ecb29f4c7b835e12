package dev

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// follower keeps the cluster's workloads on the newest builds, and has their pods shown.
type follower struct {
	ctx        context.Context //nolint:containedctx // A rollout outlasts the round that starts it.
	client     *apiClient
	namespace  string // Empty means all.
	background *sync.WaitGroup
	pods       *podView
	delivered  chan struct{} // A round that changes nothing in the cluster still has pods to show.

	// planning is held from a listing of the workloads until the rollouts that follow from it have started,
	// so that no decision rests on a listing which is older than a rollout's end.
	planning  sync.Mutex
	workloads map[types.UID]*history

	mu      sync.Mutex
	images  map[image.Name]loaders.ImageReport // The newest build of each.
	options rollout.Options
	// isSyncing is true while containers may be ahead of the images, until the round has loaded those.
	isSyncing   bool
	lastPods    []corev1.Pod
	running     map[types.UID]*attempt // By workload.
	endDelivery map[image.Name]context.CancelFunc
}

// delivery is the images of one round, once they are on the nodes.
type delivery struct {
	images     []loaders.ImageReport
	options    rollout.Options
	summary    event.Round
	since      time.Time
	afterwards func() // It is called when their rollouts have ended.
}

func newFollower(ctx context.Context, client *apiClient, namespace string, background *sync.WaitGroup) *follower {
	return &follower{
		ctx: ctx, client: client, namespace: namespace, background: background,
		pods:        newPodView(ctx, client, background),
		delivered:   make(chan struct{}, 1),
		workloads:   map[types.UID]*history{},
		images:      map[image.Name]loaders.ImageReport{},
		running:     map[types.UID]*attempt{},
		endDelivery: map[image.Name]context.CancelFunc{},
	}
}

// API implements forward.Cluster.
func (f *follower) API() *kube.Client { return f.client.current() }

// Outgoing implements forward.Cluster.
func (f *follower) Outgoing() func(corev1.Pod) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	running := slices.Collect(maps.Values(f.running))
	return func(pod corev1.Pod) bool {
		return slices.ContainsFunc(running, func(each *attempt) bool { return each.WillReplace(pod) })
	}
}

// beginSync returns the namespace's pods as they were last seen, which spares a save the wait for a listing.
func (f *follower) beginSync() []corev1.Pod {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isSyncing = true
	return f.lastPods
}

func (f *follower) endSync() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isSyncing = false
}

// forget is for a cluster that has been made anew, and so lacks the images.
func (f *follower) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.images)
	for _, each := range f.running {
		each.cancel()
	}
	clear(f.running)
}

func (f *follower) newest() ([]loaders.ImageReport, rollout.Options) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var images []loaders.ImageReport
	for _, name := range slices.Sorted(maps.Keys(f.images)) {
		images = append(images, f.images[name])
	}
	return images, f.options
}

// deliver returns once the rollouts have started. The round's summary follows when they have ended.
func (f *follower) deliver(d delivery) {
	began := time.Now()
	ctx, done := f.supersede(d.images)
	plan, attempts, err := f.startRollouts(d)
	f.pods.expectNews()
	if len(f.delivered) == 0 {
		f.delivered <- struct{}{}
	}
	f.background.Go(func() {
		defer d.afterwards()
		defer done()
		endWait := event.StartTask(f.ctx, "waiting for pods")
		summary, isCurrent, err := f.conclude(ctx, d, plan, attempts, err)
		endWait()
		if f.ctx.Err() != nil {
			return
		}
		if !isCurrent {
			for _, each := range attempts {
				f.reportAlone(each)
			}
			return
		}
		summary.Rollout = time.Since(began)
		event.Emit(f.ctx, event.Event{Kind: event.RoundEnded, Round: &summary, Duration: time.Since(d.since), Err: err})
		if err != nil && problem.CodeOf(err) != problem.NoWorkload {
			event.Emit(f.ctx, event.Event{Kind: event.Watching})
		}
		event.Detailf(f.ctx, "%d goroutines", runtime.NumGoroutine())
	})
}

// supersede ends the last deliveries of these images, and returns a context that their next delivery ends.
func (f *follower) supersede(images []loaders.ImageReport) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(f.ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, each := range images {
		if end := f.endDelivery[each.Name]; end != nil {
			end()
		}
		f.endDelivery[each.Name] = cancel
	}
	return ctx, cancel
}

func (f *follower) startRollouts(d delivery) (plan rollout.Plan, attempts []*attempt, _ error) {
	f.planning.Lock()
	defer f.planning.Unlock()
	release := f.interrupt(d.images)
	defer release()
	f.mu.Lock()
	f.options = d.options
	for _, each := range d.images {
		f.images[each.Name] = each
	}
	f.mu.Unlock()
	api := f.client.current()
	contents, err := workload.List(f.ctx, api, f.namespace)
	if err != nil {
		clear(f.workloads) // The next listing that succeeds then rolls them all out.
		return plan, nil, fmt.Errorf("list the workloads: %w", err)
	}
	// A workload gets all its images, since its rollout replaces any running one, which may be for other images.
	images, _ := f.newest()
	for _, each := range rollout.NewPlan(api, contents, images, d.options).Rollouts {
		if usesAny(each, d.images) {
			f.workloads[each.Workload.UID] = &history{}
			attempts = append(attempts, f.start(each))
		}
	}
	return rollout.NewPlan(api, contents, d.images, d.options), attempts, nil
}

// conclude waits for the rollouts. isCurrent is false if a newer one has taken the place of any.
func (f *follower) conclude(
	ctx context.Context, d delivery, plan rollout.Plan, attempts []*attempt, err error,
) (_ event.Round, isCurrent bool, _ error) {
	summary := d.summary
	switch {
	case err != nil:
	case len(attempts) == 0:
		err = plan.NoWorkload(f.ctx)
	default:
		plan.WarnOfTheRest(f.ctx)
	}
	isCurrent = true
	for _, each := range attempts {
		<-each.ended
		if each.wasReplaced {
			isCurrent = false
			continue
		}
		summary.Workloads = append(summary.Workloads, each.result)
		err = errors.Join(err, each.err)
	}
	if isCurrent && err == nil {
		err = plan.AwaitOthers(ctx)
		isCurrent = err == nil || ctx.Err() == nil
	}
	return summary, isCurrent, err
}
