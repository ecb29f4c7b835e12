package kube

import (
	"context"
	"encoding/json"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Workload is a Deployment, a StatefulSet or a DaemonSet: what they have in common, and what says when each is ready.
type Workload struct {
	Kind              string `json:"-"` // In lower case, as kubectl takes it.
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas       *int32
		Paused         bool
		Selector       *metav1.LabelSelector
		Template       corev1.PodTemplateSpec
		UpdateStrategy struct {
			Type          string
			RollingUpdate struct{ Partition int32 }
		}
	}
	Status struct {
		ObservedGeneration                                              int64
		Replicas, UpdatedReplicas, AvailableReplicas                    int32
		DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable int32
		Conditions                                                      []struct{ Type, Status, Message string }
	}
}

func (w Workload) String() string { return w.Kind + "/" + w.Namespace + "/" + w.Name }

func (w Workload) resource() Resource[Workload] { return Resource[Workload]{appsGroup, w.Kind + "s"} }

// Containers lists a pod's containers, those that initialise it too.
func Containers(spec corev1.PodSpec) []corev1.Container {
	return slices.Concat(spec.InitContainers, spec.Containers)
}

// ContainerStatuses lists the statuses of a pod's containers, those that initialise it too.
func ContainerStatuses(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// Workloads lists the Deployments, StatefulSets and DaemonSets of a namespace.
func (c *Client) Workloads(ctx context.Context, namespace string) ([]Workload, error) {
	kinds := []string{"deployment", "statefulset", "daemonset"}
	lists := make([][]Workload, len(kinds))
	var group errgroup.Group
	for i, kind := range kinds {
		group.Go(func() (err error) {
			lists[i], err = Workload{Kind: kind}.resource().List(ctx, c, namespace, Selector{})
			for j := range lists[i] {
				lists[i][j].Kind = kind
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(lists...), err
}

// Refresh reads a workload again.
func (c *Client) Refresh(ctx context.Context, w Workload) (Workload, error) {
	fresh, err := w.resource().Get(ctx, c, w.Namespace, w.Name)
	fresh.Kind = w.Kind
	return fresh, err
}

// WorkloadPatch is a strategic merge: what it leaves empty stays as it is.
type WorkloadPatch struct {
	Metadata AnnotationsPatch `json:"metadata"`
	Spec     struct {
		Template struct {
			Metadata AnnotationsPatch `json:"metadata"`
			Spec     struct {
				InitContainers []ContainerPatch `json:"initContainers,omitempty"`
				Containers     []ContainerPatch `json:"containers,omitempty"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

// AnnotationsPatch is part of a WorkloadPatch.
type AnnotationsPatch struct {
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ContainerPatch is part of a WorkloadPatch.
type ContainerPatch struct {
	Name            string            `json:"name"`
	Image           string            `json:"image"`
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy"`
}

// Patch returns the changed workload.
func (c *Client) Patch(ctx context.Context, w Workload, patch WorkloadPatch) (Workload, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return w, err
	}
	changed, err := send[Workload](ctx, w.resource().patch(c, w.Namespace, w.Name, types.StrategicMergePatchType, body))
	changed.Kind = w.Kind
	return changed, err
}

// PodsOf lists a workload's pods that are not being deleted.
func (c *Client) PodsOf(ctx context.Context, w Workload) ([]corev1.Pod, error) {
	pods, err := Pods.List(ctx, c, w.Namespace, w.podSelector())
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || !w.owns(pod) })
	return pods, err
}

func (w Workload) podSelector() Selector {
	return Selector{Labels: metav1.FormatLabelSelector(w.Spec.Selector)}
}

// Subjects are the workload and its pods, to wait on.
func (w Workload) Subjects() []Subject {
	return []Subject{w.resource().Named(w.Namespace, w.Name), Pods.Matching(w.Namespace, w.podSelector())}
}

// owns goes by the owner's name, since selectors can overlap. A Deployment's pods belong to its ReplicaSets.
func (w Workload) owns(pod corev1.Pod) bool {
	name := w.Name
	if w.Kind == "deployment" {
		name += "-" + pod.Labels["pod-template-hash"]
	}
	owner := metav1.GetControllerOf(&pod)
	return owner != nil && owner.Name == name
}
