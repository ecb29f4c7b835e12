package rollout

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload/podnews"
	"github.com/devload/devload/pkg/event"
)

// podWatcher shows the user what goes wrong in a rollout's pods.
type podWatcher interface {
	// report emits what is new about a pod.
	report(ctx context.Context, pod corev1.Pod)
	// quoteLog returns the end of a container's output, to follow a message.
	quoteLog(ctx context.Context, pod corev1.Pod, container string) string
}

func (r *Rollout) newPodWatcher() podWatcher {
	if r.options.InLoop {
		return loopWatcher{}
	}
	watcher := ownWatcher{api: r.api, reporters: map[types.UID]*podnews.Reporter{}}
	for _, pod := range r.earlier {
		watcher.reporterOf(pod).Skip(pod)
	}
	return watcher
}

// loopWatcher has nothing to do, since the loop shows the pods' logs and troubles itself, also after the rollout.
type loopWatcher struct{}

func (loopWatcher) report(context.Context, corev1.Pod) {}

func (loopWatcher) quoteLog(context.Context, corev1.Pod, string) string { return "" }

// ownWatcher is for a command that exits when the rollout ends.
type ownWatcher struct {
	api       *kube.Client
	reporters map[types.UID]*podnews.Reporter
}

func (o ownWatcher) reporterOf(pod corev1.Pod) *podnews.Reporter {
	if o.reporters[pod.UID] == nil {
		o.reporters[pod.UID] = &podnews.Reporter{API: o.api, QuotesLog: true}
	}
	return o.reporters[pod.UID]
}

func (o ownWatcher) report(ctx context.Context, pod corev1.Pod) {
	for _, news := range o.reporterOf(pod).Look(ctx, pod) {
		event.Emit(ctx, event.Event{Kind: event.PodNews, Pod: pod.Name, Text: news})
	}
}

func (o ownWatcher) quoteLog(ctx context.Context, pod corev1.Pod, container string) string {
	return podnews.QuoteLog(ctx, o.api, pod, container)
}
