package workload

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/driver/kube"
)

// TopKinds are the kinds that users write to get pods. A ReplicaSet is left out, since a Deployment usually makes it.
var TopKinds = []Kind{Deployment, StatefulSet, DaemonSet, CronJob, Job}

// Contents are the workloads and the pods of a namespace.
type Contents struct {
	Workloads []Workload // They are of the TopKinds.
	Pods      []corev1.Pod
	// Forbidden is the first refusal to list a kind. The objects of that kind are missing.
	Forbidden error
	// PodsForbidden is the refusal to list the pods, if any.
	PodsForbidden error
}

// List reads a namespace's contents. An empty namespace means all.
func List(ctx context.Context, api *kube.Client, namespace string) (Contents, error) {
	lists := make([][]Workload, len(TopKinds))
	failures := make([]error, len(TopKinds))
	var listing sync.WaitGroup
	for i, kind := range TopKinds {
		listing.Go(func() { lists[i], failures[i] = kind.Resource().List(ctx, api, namespace, kube.Selector{}) })
	}
	pods, podsErr := kube.Pods.List(ctx, api, namespace, kube.Selector{})
	listing.Wait()

	for _, err := range slices.Concat(failures, []error{podsErr}) {
		if err != nil && !apierrors.IsForbidden(err) {
			return Contents{}, err
		}
	}
	var contents Contents
	for i, kind := range TopKinds {
		contents.add(kind, lists[i], failures[i])
	}
	contents.setPods(pods, podsErr)
	return contents, nil
}

func (c *Contents) add(kind Kind, list []Workload, forbidden error) {
	for _, w := range list {
		c.Workloads = append(c.Workloads, w.as(kind))
	}
	c.Forbidden = cmp.Or(c.Forbidden, forbidden)
}

func (c *Contents) setPods(pods []corev1.Pod, forbidden error) {
	c.Pods, c.PodsForbidden, c.Forbidden = pods, forbidden, cmp.Or(c.Forbidden, forbidden)
}

// IsManaged reports whether one of the workloads owns the pod.
func (c Contents) IsManaged(pod corev1.Pod) bool {
	return slices.ContainsFunc(c.Workloads, func(w Workload) bool { return w.Owns(pod) })
}
