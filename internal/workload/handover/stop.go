package handover

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
)

// cut is a replica that was taken from an old ReplicaSet for a successor that has yet to become ready.
type cut struct {
	successor  corev1.Pod
	replicaSet string
	replicas   int32 // It is the count before the cut.
	failures   int
}

// stop has the pod's ReplicaSet delete it, by scaling that down by one.
//
// If devload deleted the pod, the ReplicaSet would make another of the old template. That one tries the Lease as it
// starts, and so would often get it before the successor's next try. A Deployment does not scale an old ReplicaSet up.
func (k *Keeper) stop(ctx context.Context, at look, t task, held []coordinationv1.Lease) error {
	isInTheWay := func(lease coordinationv1.Lease) bool {
		return expiryOf(lease).After(t.successor.CreationTimestamp.Time)
	}
	first := slices.IndexFunc(held, isInTheWay)
	if first < 0 {
		return nil
	}
	lease := held[first]
	set, isDue, err := at.replicaSetToCut(ctx, t)
	if err != nil || !isDue {
		return err
	}
	// A user who may not free the Lease would be left with no leader and no pod that serves.
	err = kube.Leases.TryPatch(ctx, at.api, lease.Namespace, lease.Name, types.MergePatchType, release(lease))
	if err != nil {
		return err
	}
	replicas := orZero(set.Spec.Replicas)
	if replicas > 1 {
		var mark workload.Merge
		mark.Metadata.Annotations = map[string]string{corev1.PodDeletionCost: strconv.Itoa(math.MinInt32)}
		if _, err := workload.FromPod(t.pod).Patch(ctx, at.api, mark); err != nil {
			return err
		}
	}
	if err := scale(ctx, at.api, set, replicas-1); err != nil {
		return err
	}
	k.cuts = append(k.cuts, cut{successor: *t.successor, replicaSet: set.Name, replicas: replicas})
	if !t.isSaid {
		t.isSaid = true
		event.Notef(ctx, "Stopping pod %s/%s early, to hand its Lease %s to the new build",
			t.pod.Namespace, t.pod.Name, lease.Name)
	}
	return nil
}

// replicaSetToCut checks the task against the server, since the view may lag. No cut is due while the ReplicaSet has
// yet to act on an earlier one, whoever has made that.
func (l look) replicaSetToCut(ctx context.Context, t task) (_ appsv1.ReplicaSet, isDue bool, _ error) {
	// The pods come first, so a cut that is made meanwhile shows in the count.
	pods, err := l.pods()
	if err != nil {
		return appsv1.ReplicaSet{}, false, err
	}
	set, err := kube.ReplicaSets.Get(ctx, l.api, t.pod.Namespace, replicaSetOf(t.pod))
	if err != nil {
		return set, false, err
	}
	live := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return replicaSetOf(pod) != set.Name || pod.DeletionTimestamp != nil || kube.HasEnded(pod)
	})
	successor := slices.IndexFunc(pods, is(*t.successor))
	return set, successor >= 0 && rollout.IsOnFirstRun(pods[successor]) &&
		slices.ContainsFunc(live, is(t.pod)) && len(live) == int(orZero(set.Spec.Replicas)), nil
}

// mendCuts gives a replica back if its successor crashes before it is ready, since a rollout that fails would
// have left the old pod running. It forgets the cuts whose successors are ready or gone.
func (k *Keeper) mendCuts(ctx context.Context, api *kube.Client, pods []corev1.Pod) (isDueAgain bool) {
	var open []cut
	for _, each := range k.cuts {
		at := slices.IndexFunc(pods, is(each.successor))
		switch {
		case at < 0 || pods[at].DeletionTimestamp != nil || kube.IsReady(pods[at]):
		case rollout.IsOnFirstRun(pods[at]):
			open = append(open, each)
		default:
			err := each.mend(ctx, api)
			each.failures++
			if err != nil && !apierrors.IsNotFound(err) && each.failures < mostFailures {
				open, isDueAgain = append(open, each), true
			}
		}
	}
	k.cuts = open
	return isDueAgain
}

func (c cut) mend(ctx context.Context, api *kube.Client) error {
	set, err := kube.ReplicaSets.Get(ctx, api, c.successor.Namespace, c.replicaSet)
	if err != nil || orZero(set.Spec.Replicas) >= c.replicas {
		return err
	}
	if err := scale(ctx, api, set, c.replicas); err != nil {
		return err
	}
	event.Notef(ctx, "Scaled replicaset/%s/%s back up, since the new pod %s has crashed",
		set.Namespace, set.Name, c.successor.Name)
	return nil
}

// scale fails with a conflict if the ReplicaSet has changed since it was read.
func scale(ctx context.Context, api *kube.Client, set appsv1.ReplicaSet, replicas int32) error {
	const format = `{"metadata": {"resourceVersion": %q}, "spec": {"replicas": %d}}`
	body := fmt.Appendf(nil, format, set.ResourceVersion, replicas)
	_, err := kube.ReplicaSets.Patch(ctx, api, set.Namespace, set.Name, types.MergePatchType, body)
	return err
}

func replicaSetOf(pod corev1.Pod) string { return orZero(metav1.GetControllerOfNoCopy(&pod)).Name }
