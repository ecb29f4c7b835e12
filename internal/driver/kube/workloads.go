package kube

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kind is that of a workload, in lower case, as kubectl takes it.
type Kind string

// The kinds of workload.
const (
	KindDeployment  Kind = "deployment"
	KindStatefulSet Kind = "statefulset"
	KindDaemonSet   Kind = "daemonset"
	KindReplicaSet  Kind = "replicaset"
	KindCronJob     Kind = "cronjob"
	KindJob         Kind = "job"
	KindPod         Kind = "pod"
)

func (k Kind) resource() Resource[Workload] {
	root := appsGroup
	if k == KindPod {
		root = coreGroup
	}
	if k == KindJob || k == KindCronJob {
		root = batchGroup
	}
	return Resource[Workload]{root, string(k) + "s"}
}

// Workload is what the kinds have in common, and what says when each is ready.
type Workload struct {
	Kind              Kind `json:"-"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas *int32
		Paused   bool
		Suspend  bool
		Selector *metav1.LabelSelector
		// Template is filled in for every kind. That of a pod is the pod itself.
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
		UpdateRevision                                                  string
		Conditions                                                      []struct{ Type, Status, Reason, Message string }
	}
}

func (w Workload) String() string { return string(w.Kind) + "/" + w.Namespace + "/" + w.Name }

// as completes a workload that was just decoded.
func (w Workload) as(kind Kind) Workload {
	w.Kind = kind
	if kind == KindCronJob {
		w.Spec.Template = w.Spec.JobTemplate.Spec.Template
	}
	return w
}

// AsWorkload treats a pod as a workload of its own.
func AsWorkload(pod corev1.Pod) Workload {
	w := Workload{Kind: KindPod, ObjectMeta: pod.ObjectMeta}
	w.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	return w
}

// Workload reads one workload.
func (c *Client) Workload(ctx context.Context, kind Kind, namespace, name string) (Workload, error) {
	if kind == KindPod {
		pod, err := Pods.Get(ctx, c, namespace, name)
		return AsWorkload(pod), err
	}
	found, err := kind.resource().Get(ctx, c, namespace, name)
	return found.as(kind), err
}

// Contents are all that names an image in a namespace, but for ReplicaSets and custom resources.
type Contents struct {
	Workloads []Workload // Pods are not among them.
	Pods      []corev1.Pod
	// Forbidden is the first refusal to list a kind, whose objects are then missing.
	Forbidden error
}

var listedKinds = []Kind{KindDeployment, KindStatefulSet, KindDaemonSet, KindCronJob, KindJob}

// Contents lists a namespace. An empty one means all.
func (c *Client) Contents(ctx context.Context, namespace string) (Contents, error) {
	var contents Contents
	var listing errgroup.Group
	listing.Go(func() (err error) {
		contents.Pods, err = Pods.List(ctx, c, namespace, Selector{})
		return err
	})
	lists := make([][]Workload, len(listedKinds))
	failures := make([]error, len(listedKinds))
	for i, kind := range listedKinds {
		listing.Go(func() error {
			lists[i], failures[i] = kind.resource().List(ctx, c, namespace, Selector{})
			return nil
		})
	}
	podsErr := listing.Wait()
	for _, err := range slices.Concat(failures, []error{podsErr}) {
		if err != nil && !apierrors.IsForbidden(err) {
			return Contents{}, err
		}
		if contents.Forbidden == nil {
			contents.Forbidden = err
		}
	}
	for i, kind := range listedKinds {
		for _, w := range lists[i] {
			contents.Workloads = append(contents.Workloads, w.as(kind))
		}
	}
	return contents, nil
}

// ContentsOf are the subjects whose changes Contents shows.
func ContentsOf(namespace string) []Subject {
	subjects := []Subject{Pods.Matching(namespace, Selector{})}
	for _, kind := range listedKinds {
		subjects = append(subjects, kind.resource().Matching(namespace, Selector{}))
	}
	return subjects
}

// Named is one workload, to wait on.
func (k Kind) Named(namespace, name string) Subject { return k.resource().Named(namespace, name) }

// PodsOf lists a workload's pods that are not being deleted.
func (c *Client) PodsOf(ctx context.Context, w Workload) ([]corev1.Pod, error) {
	pods, err := Pods.List(ctx, c, w.Namespace, w.podSelector())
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

func (w Workload) podSelector() Selector {
	if w.Kind == KindPod {
		return Selector{Fields: "metadata.name=" + w.Name}
	}
	return Selector{Labels: metav1.FormatLabelSelector(w.Spec.Selector)}
}

// Subjects are the workload and its pods, to wait on.
func (w Workload) Subjects() []Subject {
	if w.Kind == KindCronJob {
		return []Subject{w.Kind.Named(w.Namespace, w.Name)} // Its pods belong to its Jobs.
	}
	return []Subject{w.Kind.Named(w.Namespace, w.Name), Pods.Matching(w.Namespace, w.podSelector())}
}

// Owns goes by the owner's name, since selectors can overlap. A Deployment's pods belong to its ReplicaSets.
func (w Workload) Owns(pod corev1.Pod) bool {
	if pod.Namespace != w.Namespace {
		return false
	}
	kind, name := w.Kind, w.Name
	if kind == KindPod {
		return pod.Name == name
	}
	if kind == KindDeployment {
		kind, name = KindReplicaSet, name+"-"+pod.Labels["pod-template-hash"]
	}
	owner := metav1.GetControllerOfNoCopy(&pod)
	return owner != nil && owner.Name == name && strings.EqualFold(owner.Kind, string(kind))
}

// IsManaged reports whether one of the workloads owns the pod.
func (c Contents) IsManaged(pod corev1.Pod) bool {
	return slices.ContainsFunc(c.Workloads, func(w Workload) bool { return w.Owns(pod) })
}
