package prune

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/image"
)

// Use is what the cluster's pods and workloads need. The zero value needs nothing.
type Use struct {
	named   map[image.Name]bool
	running map[running]bool
}

// running is an image, as a container's status gives it, on a node.
type running struct{ node, imageID string }

// templated is a Job or a CronJob.
type templated struct {
	Spec struct {
		Template    corev1.PodTemplateSpec
		JobTemplate struct {
			Spec struct{ Template corev1.PodTemplateSpec }
		}
	}
}

// ReadUse looks at every namespace, since all share the nodes. ReplicaSets are left
// out: the old ones would keep every build, and the current ones have pods.
func ReadUse(ctx context.Context, api *kube.Client) (Use, error) {
	var (
		group          errgroup.Group
		pods           []corev1.Pod
		workloads      []kube.Workload
		jobs, cronJobs []templated
	)
	group.Go(func() (err error) { pods, err = kube.Pods.List(ctx, api, "", kube.Selector{}); return err })
	group.Go(func() (err error) { workloads, err = api.Workloads(ctx, ""); return err })
	group.Go(func() (err error) {
		jobs, err = kube.Batch[templated]("jobs").List(ctx, api, "", kube.Selector{})
		return err
	})
	group.Go(func() (err error) {
		cronJobs, err = kube.Batch[templated]("cronjobs").List(ctx, api, "", kube.Selector{})
		return err
	})
	if err := group.Wait(); err != nil {
		return Use{}, fmt.Errorf("find out which images are in use, in all namespaces: %w", err)
	}
	use := Use{named: map[image.Name]bool{}, running: map[running]bool{}}
	for _, pod := range pods {
		use.add(pod.Spec)
		for _, status := range append(kube.ContainerStatuses(pod), pod.Status.EphemeralContainerStatuses...) {
			use.running[running{pod.Spec.NodeName, kube.ImageID(status)}] = true
		}
	}
	for _, w := range workloads {
		use.add(w.Spec.Template.Spec)
	}
	for _, job := range append(jobs, cronJobs...) {
		use.add(job.Spec.Template.Spec)
		use.add(job.Spec.JobTemplate.Spec.Template.Spec)
	}
	return use, nil
}

// Spare counts a name as needed. The Use must come from ReadUse.
func (u Use) Spare(name image.Name) { u.named[name] = true }

func (u Use) add(spec corev1.PodSpec) {
	var typed []string
	for _, container := range kube.Containers(spec) {
		typed = append(typed, container.Image)
	}
	for _, volume := range spec.Volumes {
		if volume.Image != nil {
			typed = append(typed, volume.Image.Reference)
		}
	}
	for _, text := range typed {
		if name, err := image.ParseName(text); err == nil {
			u.named[name] = true
		}
	}
}
