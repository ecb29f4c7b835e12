package workload

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/driver/kube"
)

// View keeps a namespace's Contents in memory, fed by watches. Its methods may be called from any goroutine.
type View struct {
	pods     *kube.Mirror[corev1.Pod]
	kinds    []*kube.Mirror[Workload] // There is one for each of the TopKinds.
	warnings *kube.Mirror[corev1.Event]

	mu       sync.Mutex
	contents *Contents     // It is nil after a change, until someone asks.
	changed  chan struct{} // It is closed and replaced on every change.
}

// NewView returns an empty view. An empty namespace means all.
// onOutage, if set, is called when the watches break, and again while the server fails. It must not block.
// onPodRemoved gets the last state of a pod that has been removed, unless the watch misses that. It must not block.
func NewView(namespace string, onOutage func(), onPodRemoved func(corev1.Pod)) *View {
	v := &View{changed: make(chan struct{})}
	v.pods = &kube.Mirror[corev1.Pod]{
		Resource: kube.Pods, Namespace: namespace, OnChange: v.noteChange, OnOutage: onOutage, OnRemove: onPodRemoved,
	}
	for _, kind := range TopKinds {
		mirror := &kube.Mirror[Workload]{Resource: kind.Resource(), Namespace: namespace, OnChange: v.noteChange}
		v.kinds = append(v.kinds, mirror)
	}
	v.warnings = &kube.Mirror[corev1.Event]{
		Resource: kube.Events, Namespace: namespace, OnChange: v.noteChange,
		Selector: kube.Selector{Fields: "type=Warning,involvedObject.kind=Pod"},
	}
	return v
}

func (v *View) noteChange() {
	v.mu.Lock()
	defer v.mu.Unlock()
	close(v.changed)
	v.contents, v.changed = nil, make(chan struct{})
}

// Run feeds the view until ctx ends. It may be called again, with another client, once it has returned.
func (v *View) Run(ctx context.Context, api *kube.Client) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { v.pods.Run(ctx, api) })
	running.Go(func() { v.warnings.Run(ctx, api) })
	for _, mirror := range v.kinds {
		running.Go(func() { mirror.Run(ctx, api) })
	}
}

// Refresh makes the Contents at least as new as the cluster is at the call, whatever the watches have yet to bring.
func (v *View) Refresh(ctx context.Context, api *kube.Client) error {
	failures := make([]error, len(v.kinds))
	var listing sync.WaitGroup
	for i, mirror := range v.kinds {
		listing.Go(func() { failures[i] = mirror.Refresh(ctx, api) })
	}
	podsErr := v.pods.Refresh(ctx, api)
	listing.Wait()
	for _, err := range slices.Concat(failures, []error{podsErr}) {
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

// Contents returns what the view holds now, which the caller must not change. The next change closes the channel.
func (v *View) Contents() (_ Contents, changed <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.contents == nil {
		v.contents = &Contents{}
		for i, mirror := range v.kinds {
			list, forbidden := mirror.Objects()
			v.contents.add(TopKinds[i], list, forbidden)
		}
		v.contents.setPods(v.pods.Objects())
	}
	return *v.contents, v.changed
}

// Warnings returns the cluster's warnings about pods. It returns none if the user may not read them.
func (v *View) Warnings() []corev1.Event {
	warnings, _ := v.warnings.Objects()
	return warnings
}
