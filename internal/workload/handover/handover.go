// Package handover passes a Lease from an outgoing pod to the new build, which would otherwise wait first for its own
// readiness probe and then for the Lease to expire. It stops the holder early, and frees the Lease once that has ended.
package handover

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

const (
	// pause is the time before a failed request is tried again, and between two looks at a Lease that may yet pass to
	// an outgoing pod. Leases are not watched, since their holders renew them every few seconds for ever.
	pause = 250 * time.Millisecond
	// mostFailures bounds the tries for one pod. Its Lease then expires by itself.
	mostFailures = 8
	// longestLag is how long the watch may take to bring the last state of a pod that a listing no longer has.
	longestLag = time.Minute
)

// Keeper hands over the Leases of outgoing pods. It outlasts builds, so a newer save does not cut a handover short.
// It sends nothing while no pod is outgoing. Its methods may be called from any goroutine.
type Keeper struct {
	changed chan struct{} // It has a value when the fields under mu have changed.

	mu          sync.Mutex
	successions map[image.Name][]rollout.Succession
	outgoing    map[types.UID]*outgoing

	// The rest is for the goroutine that calls Run.
	elects     map[types.UID]bool // The keys are the workloads of which a pod has been seen to hold a Lease.
	cuts       []cut
	hasRefusal bool // The user has heard that a right is missing.
}

// stage is how far an outgoing pod has come.
type stage int

const (
	unseen     stage = iota
	lingering        // It runs or is stopping, and there is nothing to do but wait.
	superseded       // It may be stopped, since a successor runs.
	ended
)

// outgoing is what is known of a pod that has been outgoing. The Keeper's lock guards last and seen.
type outgoing struct {
	workload types.UID
	last     corev1.Pod
	seen     time.Time

	handled  stage
	failures int
	isSaid   bool
	// identities are the holders that have been proved to be processes of this pod.
	identities []string
}

// task is an outgoing pod whose namespace's Leases need a look.
type task struct {
	*outgoing
	pod       corev1.Pod
	stage     stage
	successor *corev1.Pod // It is set if the pod is superseded.
}

// NewKeeper sends nothing.
func NewKeeper() *Keeper {
	return &Keeper{
		changed: make(chan struct{}, 1), successions: map[image.Name][]rollout.Succession{},
		outgoing: map[types.UID]*outgoing{}, elects: map[types.UID]bool{},
	}
}

// Follow replaces an image's successions. A pod that is no longer among them is not stopped, but its Lease is still
// freed if it ends. Follow does not block.
func (k *Keeper) Follow(name image.Name, successions []rollout.Succession) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.successions[name] = successions
	for _, succession := range successions {
		for _, pod := range succession.Outgoing {
			if k.outgoing[pod.UID] == nil {
				k.outgoing[pod.UID] = &outgoing{workload: succession.Workload.UID, last: pod, seen: time.Now()}
			}
		}
	}
	k.noteChange()
}

// NoteRemoval takes the last state of a pod, which shows whether it had ended or was deleted by force.
// It does not block.
func (k *Keeper) NoteRemoval(pod corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.see(pod)
	k.noteChange()
}

// see needs the lock.
func (k *Keeper) see(pod corev1.Pod) {
	if known := k.outgoing[pod.UID]; known != nil && !kube.IsOlder(pod.ResourceVersion, known.last.ResourceVersion) {
		known.last, known.seen = pod, time.Now()
	}
}

func (k *Keeper) noteChange() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// Run works until ctx ends. It may be called again, with another client, once it has returned.
func (k *Keeper) Run(ctx context.Context, api *kube.Client, view *workload.View) {
	for ctx.Err() == nil {
		contents, clusterChanged := view.Contents()
		isDueAgain := k.mendCuts(ctx, api, contents.Pods)
		for namespace, tasks := range k.dueTasks(contents.Pods) {
			isDueAgain = k.handle(ctx, newLook(ctx, api, namespace), tasks) || isDueAgain
		}
		var again <-chan time.Time
		if isDueAgain {
			again = time.After(pause)
		}
		select {
		case <-clusterChanged:
		case <-k.changed:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// dueTasks returns the tasks by namespace, and forgets the pods that have long gone.
func (k *Keeper) dueTasks(pods []corev1.Pod) map[string][]task {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, pod := range pods {
		k.see(pod)
	}
	maps.DeleteFunc(k.outgoing, func(_ types.UID, each *outgoing) bool { return time.Since(each.seen) > longestLag })
	tasks := map[string][]task{}
	for _, each := range k.outgoing {
		due := task{outgoing: each, pod: each.last, stage: lingering, successor: k.successorOf(each.last)}
		if hasEnded(due.pod) {
			due.stage = ended
		} else if due.successor != nil {
			due.stage = superseded
		}
		isFirst := each.handled == unseen
		if each.failures < mostFailures && (isFirst || due.stage != each.handled && due.stage != lingering) {
			tasks[due.pod.Namespace] = append(tasks[due.pod.Namespace], due)
		}
	}
	return tasks
}

// successorOf returns nil unless the pod may be stopped. Only a Deployment is sure to run the two side by side.
// It needs the lock.
func (k *Keeper) successorOf(pod corev1.Pod) *corev1.Pod {
	for successions := range maps.Values(k.successions) {
		for _, each := range successions {
			if each.Successor != nil && each.Workload.Kind == workload.Deployment && pod.DeletionTimestamp == nil &&
				slices.ContainsFunc(each.Outgoing, is(pod)) && replicaSetOf(pod) != replicaSetOf(*each.Successor) {
				return each.Successor
			}
		}
	}
	return nil
}

func is(pod corev1.Pod) func(corev1.Pod) bool {
	return func(other corev1.Pod) bool { return other.UID == pod.UID }
}

// handle does the tasks of one namespace.
func (k *Keeper) handle(ctx context.Context, at look, tasks []task) (isDueAgain bool) {
	failures := make([]error, len(tasks))
	for i, each := range tasks {
		failures[i] = k.handOver(ctx, at, each)
	}
	for i, each := range tasks {
		switch err := failures[i]; {
		case ctx.Err() != nil:
			return false
		case err != nil:
			k.noteFailure(ctx, each, err)
			isDueAgain = true
		case each.stage == superseded && k.elects[each.workload]:
			// Any replica may take a Lease that has been freed, and then it is this one's turn.
			each.handled, isDueAgain = lingering, true
		default:
			each.handled = each.stage
		}
	}
	return isDueAgain
}

func (k *Keeper) handOver(ctx context.Context, at look, t task) error {
	held, err := at.leasesOf(t)
	if err != nil || len(held) == 0 {
		return err
	}
	k.elects[t.workload] = true
	switch t.stage {
	case superseded:
		return k.stop(ctx, at, t, held)
	case ended:
		return free(ctx, at.api, t, held)
	default:
		return nil
	}
}

// noteFailure says nothing aloud of a workload that may have no Lease at all.
func (k *Keeper) noteFailure(ctx context.Context, t task, err error) {
	const format = "Cannot hand over a Lease of pod %s/%s, so a new pod has to wait for it: %s"
	isRefusal := apierrors.IsForbidden(err)
	t.failures++
	if isRefusal {
		t.failures = mostFailures
	}
	switch {
	case isRefusal && k.elects[t.workload] && !k.hasRefusal:
		k.hasRefusal = true
		event.Notef(ctx, format, t.pod.Namespace, t.pod.Name, err)
	case t.failures == mostFailures:
		event.Detailf(ctx, format, t.pod.Namespace, t.pod.Name, err)
	}
}
