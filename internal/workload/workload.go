// Package workload gives one shape to the kinds of object that run pods, and reads them from the cluster.
// The packages below it act on workloads: they roll out, sync, forward, prune and diagnose.
package workload

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/driver/kube"
)

// Kind is a workload's kind in lower case, as kubectl takes it.
type Kind string

// The kinds of workload.
const (
	Deployment  Kind = "deployment"
	StatefulSet Kind = "statefulset"
	DaemonSet   Kind = "daemonset"
	ReplicaSet  Kind = "replicaset"
	CronJob     Kind = "cronjob"
	Job         Kind = "job"
	Pod         Kind = "pod"
)

// Resource is where the API server keeps the kind. Use Get and List to read it, since they fill in Kind and Template.
func (k Kind) Resource() kube.Resource[Workload] {
	root := kube.AppsGroup
	if k == Pod {
		root = kube.CoreGroup
	}
	if k == Job || k == CronJob {
		root = kube.BatchGroup
	}
	return kube.Resource[Workload]{Root: root, Plural: string(k) + "s"}
}

// Workload has the fields that the kinds share, and those that say when each kind is ready.
type Workload struct {
	Kind              Kind `json:"-"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas *int32
		Paused   bool
		Selector *metav1.LabelSelector
		// Template is filled in for every kind. A pod's template is the pod itself.
		Template    corev1.PodTemplateSpec
		JobTemplate struct {
			Spec struct{ Template corev1.PodTemplateSpec }
		}
		Ordinals       struct{ Start int32 }
		UpdateStrategy struct {
			Type          string
			RollingUpdate struct{ Partition int32 }
		}
	}
	Status struct {
		ObservedGeneration                                              int64
		Replicas, UpdatedReplicas, AvailableReplicas                    int32
		DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable int32
		CurrentNumberScheduled                                          int32
		UpdateRevision                                                  string
		Conditions                                                      []struct{ Type, Status, Message string }
	}
}

func (w Workload) String() string { return string(w.Kind) + "/" + w.Namespace + "/" + w.Name }

// as completes a workload that was just decoded.
func (w Workload) as(kind Kind) Workload {
	w.Kind = kind
	if kind == CronJob {
		w.Spec.Template = w.Spec.JobTemplate.Spec.Template
	}
	return w
}

// FromPod treats a pod as a workload of its own.
func FromPod(pod corev1.Pod) Workload {
	w := Workload{Kind: Pod, ObjectMeta: pod.ObjectMeta}
	w.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	return w
}

// Get reads one workload.
func Get(ctx context.Context, api *kube.Client, kind Kind, namespace, name string) (Workload, error) {
	if kind == Pod {
		pod, err := kube.Pods.Get(ctx, api, namespace, name)
		return FromPod(pod), err
	}
	found, err := kind.Resource().Get(ctx, api, namespace, name)
	return found.as(kind), err
}

// Patch changes the workload, and returns it as the server stored it.
func (w Workload) Patch(ctx context.Context, api *kube.Client, merge Merge) (Workload, error) {
	if w.Kind == Pod {
		pod, err := kube.Pods.Patch(ctx, api, w.Namespace, w.Name, types.StrategicMergePatchType, merge.JSON())
		return FromPod(pod), err
	}
	changed, err := w.Kind.Resource().Patch(ctx, api, w.Namespace, w.Name, types.StrategicMergePatchType, merge.JSON())
	return changed.as(w.Kind), err
}

// Pods lists the workload's pods that are not being deleted.
func (w Workload) Pods(ctx context.Context, api *kube.Client) ([]corev1.Pod, error) {
	pods, err := kube.Pods.List(ctx, api, w.Namespace, w.podSelector())
	return w.PodsAmong(pods), err
}

// PodsAmong returns the workload's own pods that are not being deleted.
func (w Workload) PodsAmong(pods []corev1.Pod) (own []corev1.Pod) {
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && w.Owns(pod) {
			own = append(own, pod)
		}
	}
	return own
}

func (w Workload) podSelector() kube.Selector {
	if w.Kind == Pod {
		return kube.Selector{Fields: "metadata.name=" + w.Name}
	}
	return kube.Selector{Labels: metav1.FormatLabelSelector(w.Spec.Selector)}
}

// Subjects are what a wait for the workload must watch: the workload and its pods.
func (w Workload) Subjects() []kube.Subject {
	itself := w.Kind.Resource().Named(w.Namespace, w.Name)
	if w.Kind == CronJob {
		return []kube.Subject{itself} // Its pods belong to its Jobs.
	}
	return []kube.Subject{itself, kube.Pods.Matching(w.Namespace, w.podSelector())}
}

// Owns reports whether the pod is the workload's. It compares the owner's name, since selectors can overlap.
func (w Workload) Owns(pod corev1.Pod) bool {
	if pod.Namespace != w.Namespace {
		return false
	}
	kind, name := w.Kind, w.Name
	if kind == Pod {
		return pod.Name == name
	}
	// A Deployment's pods belong to its ReplicaSets.
	if kind == Deployment {
		kind, name = ReplicaSet, name+"-"+pod.Labels["pod-template-hash"]
	}
	owner := metav1.GetControllerOfNoCopy(&pod)
	return owner != nil && owner.Name == name && strings.EqualFold(owner.Kind, string(kind))
}
