package dev

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload/podnews"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

const (
	// unreadyInterval is how often a pod that is not ready is asked about, since a failing probe does not change it.
	unreadyInterval = time.Second
	// newsDelay lets a container's last lines come before the news of its exit.
	newsDelay = 300 * time.Millisecond
)

// podView shows the logs and the troubles of each pod that has run a newest build, until that pod is deleted.
type podView struct {
	ctx        context.Context //nolint:containedctx // A pod is shown for longer than the call that finds it.
	client     *apiClient
	background *sync.WaitGroup
	// hasSaidWatching is true if a Watching event has been emitted since the last round.
	hasSaidWatching atomic.Bool

	// The rest is for the goroutine that calls update.
	shown map[types.UID]*shownPod
	// passedOver are the pods that were seen before they ran a newest build.
	// Their earlier logs and troubles are not shown.
	passedOver map[types.UID]bool
	// older are the IDs of the containers that the loop found at its start, whose logs may be long.
	older map[string]bool
}

func newPodView(ctx context.Context, client *apiClient, background *sync.WaitGroup) *podView {
	return &podView{ctx: ctx, client: client, background: background}
}

// expectNews is called for each round.
func (v *podView) expectNews() { v.hasSaidWatching.Store(false) }

// update takes all pods of the namespace.
func (v *podView) update(pods []corev1.Pod, images []loaders.ImageReport) {
	if v.older == nil {
		v.older = containersOf(pods)
	}
	shown, passedOver := map[types.UID]*shownPod{}, map[types.UID]bool{}
	for _, pod := range pods {
		runs, awaits := rollout.Runs(pod, images)
		hasPast := v.passedOver[pod.UID]
		switch {
		case pod.DeletionTimestamp != nil || pod.Labels[kube.ManagedBy] == kube.Manager:
		case v.shown[pod.UID] != nil:
			shown[pod.UID] = v.shown[pod.UID]
			shown[pod.UID].set(pod)
		case hasPast && runs && !kube.HasEnded(pod), !hasPast && (runs || awaits):
			shown[pod.UID] = v.show(pod, hasPast)
		default:
			passedOver[pod.UID] = true
		}
	}
	for uid, each := range v.shown {
		if shown[uid] == nil {
			each.stop()
		}
	}
	v.shown, v.passedOver = shown, passedOver
}

func containersOf(pods []corev1.Pod) map[string]bool {
	ids := map[string]bool{}
	for _, pod := range pods {
		for _, status := range kube.ContainerStatuses(pod) {
			ids[status.ContainerID] = true
		}
	}
	return ids
}

func (v *podView) show(pod corev1.Pod, hasPast bool) *shownPod {
	ctx, stop := context.WithCancel(v.ctx)
	shown := &shownPod{pod: pod, changed: make(chan struct{}), stop: stop}
	for _, container := range kube.Containers(pod.Spec) {
		log := &containerLog{api: v.client.current, pod: shown, container: container.Name}
		status := kube.StatusOf(pod, container.Name)
		if hasPast {
			log.drained = earlierRun(status)
		}
		if status.ContainerID != "" && v.older[status.ContainerID] {
			log.backlog = backlog
		}
		v.background.Go(func() { log.follow(ctx) })
	}
	reporter := &podnews.Reporter{}
	if hasPast {
		reporter.Skip(pod)
	}
	v.background.Go(func() { v.emitNews(ctx, shown, reporter) })
	return shown
}

func (v *podView) emitNews(ctx context.Context, shown *shownPod, reporter *podnews.Reporter) {
	for {
		pod, changed := shown.latest()
		reporter.API = v.client.current()
		all := reporter.Look(ctx, pod)
		if len(all) > 0 && sleep.For(ctx, newsDelay) != nil {
			return
		}
		for _, news := range all {
			event.Emit(ctx, event.Event{Kind: event.PodNews, Pod: pod.Name, Text: news})
		}
		if len(all) > 0 && !v.hasSaidWatching.Swap(true) {
			event.Emit(ctx, event.Event{Kind: event.Watching})
		}
		var again <-chan time.Time
		if !kube.IsReady(pod) && !kube.HasEnded(pod) {
			again = time.After(unreadyInterval)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// shownPod passes a pod's changes to the goroutines that show it.
type shownPod struct {
	stop context.CancelFunc

	mu      sync.Mutex
	pod     corev1.Pod
	changed chan struct{} // Closed and replaced on every change.
}

func (p *shownPod) set(pod corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pod.ResourceVersion != p.pod.ResourceVersion {
		close(p.changed)
		p.pod, p.changed = pod, make(chan struct{})
	}
}

func (p *shownPod) latest() (pod corev1.Pod, changed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pod, p.changed
}
