package follow

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload/podnews"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// newsDelay lets a container's last lines come before the news of its exit.
const newsDelay = 300 * time.Millisecond

// podView shows the logs and the troubles of each pod that has run a newest build, until that pod is deleted.
type podView struct {
	ctx        context.Context //nolint:containedctx // A pod is shown for longer than the call that finds it.
	client     *apiClient
	background *sync.WaitGroup

	// The rest is for the goroutine that calls update.
	shown map[types.UID]*shownPod
	// passedOver are the pods that were seen before they ran a newest build.
	// Their earlier logs and troubles are not shown.
	passedOver map[types.UID]bool
	began      time.Time
	// names are those of all the loop's images.
	names []image.Name
}

func newPodView(ctx context.Context, client *apiClient, background *sync.WaitGroup) *podView {
	return &podView{ctx: ctx, client: client, background: background, began: time.Now()}
}

// update takes the cluster's warnings about the scene's pods too.
func (v *podView) update(scene rollout.Scene, warnings []corev1.Event) {
	v.names = slices.Clone(scene.Expected)
	for _, each := range scene.Builds {
		v.names = append(v.names, each.OwnName())
	}
	warningsOf := map[types.UID][]corev1.Event{}
	for _, each := range warnings {
		warningsOf[each.InvolvedObject.UID] = append(warningsOf[each.InvolvedObject.UID], each)
	}
	shown, passedOver := map[types.UID]*shownPod{}, map[types.UID]bool{}
	for _, pod := range scene.Contents.Pods {
		if pod.DeletionTimestamp != nil || pod.Labels[kube.ManagedBy] == kube.Manager {
			continue
		}
		own := v.shown[pod.UID]
		if own == nil {
			own = v.showIfNewest(pod, scene.Builds)
		}
		if own == nil {
			passedOver[pod.UID] = true
			continue
		}
		own.set(pod, warningsOf[pod.UID])
		shown[pod.UID] = own
	}
	for uid, each := range v.shown {
		if shown[uid] == nil {
			each.stop()
		}
	}
	v.shown, v.passedOver = shown, passedOver
}

// showIfNewest returns nil for a pod that runs none of the builds, and is not about to.
func (v *podView) showIfNewest(pod corev1.Pod, builds []loaders.ImageReport) *shownPod {
	hasPast := v.passedOver[pod.UID]
	for i := range builds {
		runs, awaits := rollout.Runs(pod, builds[i:i+1])
		if hasPast && runs && !kube.HasEnded(pod) || !hasPast && (runs || awaits) {
			return v.show(pod, builds[i], hasPast)
		}
	}
	return nil
}

// show starts on a pod that runs the build, or is about to.
func (v *podView) show(pod corev1.Pod, build loaders.ImageReport, hasPast bool) *shownPod {
	ctx, stop := context.WithCancel(v.ctx)
	shown := &shownPod{pod: pod, changed: make(chan struct{}), stop: stop}
	for _, container := range kube.Containers(pod.Spec) {
		log := &containerLog{api: v.client.current, pod: shown, container: container.Name}
		status := kube.StatusOf(pod, container.Name)
		if hasPast {
			log.drained = earlierRun(status)
		}
		if v.isOlder(status) {
			log.backlog = backlog
		}
		about := event.About(ctx, string(v.imageOf(container, build)))
		v.background.Go(func() { log.follow(about) })
	}
	reporter := &podnews.Reporter{Warnings: shown.latestWarnings}
	if hasPast {
		reporter.Skip(pod)
	}
	v.background.Go(func() { emitNews(event.About(ctx, string(build.OwnName())), shown, reporter) })
	return shown
}

// imageOf returns the loop's image that a container has. A third party's sidecar counts as part of the pod's build.
func (v *podView) imageOf(container corev1.Container, build loaders.ImageReport) image.Name {
	written, _ := image.ParseName(container.Image)
	if slices.Contains(v.names, written) {
		return written
	}
	at := slices.IndexFunc(v.names, func(name image.Name) bool { return name.Repository() == written.Repository() })
	if at < 0 || written.Repository() == build.Name.Repository() {
		return build.OwnName()
	}
	return v.names[at]
}

// isOlder is true of a container that started before the loop, whose log may be long.
func (v *podView) isOlder(status corev1.ContainerStatus) bool {
	var started metav1.Time
	if exit := kube.LastExit(status); exit != nil {
		started = exit.StartedAt
	}
	if status.State.Running != nil {
		started = status.State.Running.StartedAt
	}
	return !started.IsZero() && started.Time.Before(v.began.Truncate(time.Second))
}

func emitNews(ctx context.Context, shown *shownPod, reporter *podnews.Reporter) {
	for {
		pod, changed := shown.latest()
		all := reporter.Look(ctx, pod)
		if len(all) > 0 && sleep.For(ctx, newsDelay) != nil {
			return
		}
		for _, news := range all {
			event.Emit(ctx, event.Event{Kind: event.PodNews, Pod: pod.Name, Text: news})
		}
		var again <-chan time.Time
		if at := reporter.NextLook(); !at.IsZero() {
			again = time.After(time.Until(at))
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

	mu       sync.Mutex
	pod      corev1.Pod
	warnings []corev1.Event
	changed  chan struct{} // Closed and replaced on every change.
}

func (p *shownPod) set(pod corev1.Pod, warnings []corev1.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	isSame := func(a, b corev1.Event) bool { return a.ResourceVersion == b.ResourceVersion }
	if pod.ResourceVersion != p.pod.ResourceVersion || !slices.EqualFunc(warnings, p.warnings, isSame) {
		close(p.changed)
		p.pod, p.warnings, p.changed = pod, warnings, make(chan struct{})
	}
}

func (p *shownPod) latest() (pod corev1.Pod, changed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pod, p.changed
}

func (p *shownPod) latestWarnings() []corev1.Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.warnings
}
