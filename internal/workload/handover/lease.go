package handover

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
)

// processSuffix is what controller-runtime adds to the host's name. Each start of a program draws another.
var processSuffix = regexp.MustCompile(`_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// look reads a namespace's Leases and pods from the server, each at most once and only on demand.
// The pods are read second, so they include any pod that had written one of the Leases and is still there.
type look struct {
	api    *kube.Client
	leases func() ([]coordinationv1.Lease, error)
	pods   func() ([]corev1.Pod, error)
}

func newLook(ctx context.Context, api *kube.Client, namespace string) look {
	return look{
		api: api,
		leases: sync.OnceValues(func() ([]coordinationv1.Lease, error) {
			return kube.Leases.List(ctx, api, namespace, kube.Selector{})
		}),
		pods: sync.OnceValues(func() ([]corev1.Pod, error) {
			return kube.Pods.List(ctx, api, namespace, kube.Selector{})
		}),
	}
}

// leasesOf returns the Leases whose holder is the task's pod, and can be no other.
func (l look) leasesOf(t task) (held []coordinationv1.Lease, _ error) {
	leases, err := l.leases()
	if err != nil {
		return nil, err
	}
	for _, lease := range leases {
		holder := orZero(lease.Spec.HolderIdentity)
		if processSuffix.ReplaceAllString(holder, "") != t.pod.Name {
			continue
		}
		if slices.Contains(t.identities, holder) {
			held = append(held, lease)
			continue
		}
		pods, err := l.pods()
		if err != nil {
			return nil, err
		}
		isNamesake := func(pod corev1.Pod) bool { return pod.UID != t.pod.UID && goesBy(pod, t.pod.Name) }
		if slices.ContainsFunc(pods, isNamesake) {
			continue
		}
		held = append(held, lease)
		// A StatefulSet's next pod has the same name, so only the suffix will tell the two apart.
		if holder != t.pod.Name {
			t.identities = append(t.identities, holder)
		}
	}
	return held, nil
}

// goesBy reports whether a pod's program may take this for its own name or its host's.
func goesBy(pod corev1.Pod, name string) bool {
	return pod.Name == name || pod.Spec.Hostname == name || orZero(pod.Spec.HostnameOverride) == name ||
		pod.Spec.HostNetwork && pod.Spec.NodeName == name
}

// hasEnded needs the kubelet's word on each container. A pod that is deleted by force is removed while it runs,
// and the control plane calls a pod failed when its node is only out of reach.
func hasEnded(pod corev1.Pod) bool {
	isRunning := func(status corev1.ContainerStatus) bool { return status.State.Running != nil }
	return kube.HasEnded(pod) && !slices.ContainsFunc(kube.ContainerStatuses(pod), isRunning)
}

// hasOutlived reports whether the Lease was renewed after the pod's end, as by its namesake in another namespace.
func hasOutlived(lease coordinationv1.Lease, pod corev1.Pod) bool {
	var end time.Time
	for _, status := range kube.ContainerStatuses(pod) {
		if exit := kube.LastExit(status); exit != nil && exit.FinishedAt.After(end) {
			end = exit.FinishedAt.Time
		}
	}
	// The time in a status is rounded down to a second.
	return !end.IsZero() && orZero(lease.Spec.RenewTime).After(end.Add(time.Second))
}

// expiryOf is by the holder's clock, which may differ from this machine's.
func expiryOf(lease coordinationv1.Lease) time.Time {
	return orZero(lease.Spec.RenewTime).Add(time.Duration(orZero(lease.Spec.LeaseDurationSeconds)) * time.Second)
}

// free releases the Leases of a pod that has ended.
func free(ctx context.Context, api *kube.Client, t task, held []coordinationv1.Lease) error {
	for _, lease := range held {
		if hasOutlived(lease, t.pod) {
			continue
		}
		_, err := kube.Leases.Patch(ctx, api, lease.Namespace, lease.Name, types.MergePatchType, release(lease))
		if err != nil {
			return err
		}
		say := event.Notef
		if t.isSaid {
			say = event.Detailf
		}
		t.isSaid = true
		say(ctx, "Freed Lease %s/%s, since its holder, pod %s, has ended", lease.Namespace, lease.Name, t.pod.Name)
	}
	return nil
}

// release is the patch that leaves a Lease as client-go's own release does. A candidate takes it at its next try.
// The server refuses the patch if anyone has written the Lease since it was read.
func release(lease coordinationv1.Lease) []byte {
	const format = `{"metadata": {"resourceVersion": %q},
		"spec": {"holderIdentity": "", "leaseDurationSeconds": 1, "acquireTime": %[2]q, "renewTime": %[2]q}}`
	return fmt.Appendf(nil, format, lease.ResourceVersion, time.Now().UTC().Format(metav1.RFC3339Micro))
}

func orZero[Value any](pointer *Value) (value Value) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
