package kubetest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/testkit/containerdtest"
)

// outputFile is the file that imagetest.Layer puts in a layer.
const outputFile = "file"

// kubelet starts one node's containers. It keeps the images that it pulls itself, and not in containerd.
type kubelet struct {
	containerd *containerdtest.Server
	registry   *Registry

	mu     sync.Mutex
	pulled map[string]container // The key is the image's name.
}

// container is what an image gives when it runs.
type container struct {
	imageID string // It is a config's digest, or for a pulled image, REPOSITORY@DIGEST.
	output  string
}

// AddBareNode adds a node that has no containerd. It has only the images that PutImage gives it.
func (c *Cluster) AddBareNode(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	put(c, c.nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
	c.kubelets[name] = &kubelet{registry: c.Registry, pulled: map[string]container{}}
}

// PutImage gives every node an image under these names, which pods must spell the same way.
func (c *Cluster) PutImage(id, output string, names ...string) {
	c.mu.Lock()
	kubelets := maps.Clone(c.kubelets)
	c.mu.Unlock()
	for _, k := range kubelets {
		k.mu.Lock()
		for _, name := range names {
			k.pulled[name] = container{imageID: id, output: output}
		}
		k.mu.Unlock()
	}
}

// Run returns the output of a new container on a node, or why that container cannot be created.
func (c *Cluster) Run(ctx context.Context, node, image string, policy corev1.PullPolicy) (output string, _ error) {
	c.mu.Lock()
	k := c.kubelets[node]
	c.mu.Unlock()
	created, _, err := k.create(ctx, image, policy)
	return created.output, err
}

// startPod tries a pod once. Unlike a real kubelet, it does not try again after a failure.
func (c *Cluster) startPod(ctx context.Context, pod *corev1.Pod) {
	c.mu.Lock()
	k, isPaused := c.kubelets[pod.Spec.NodeName], c.areKubeletsPaused
	c.mu.Unlock()
	if k == nil || isPaused {
		return
	}
	started, log := k.startPod(ctx, pod)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pods[keyOf(pod.Namespace, pod.Name)] == pod { // It may have been deleted meanwhile.
		c.logs[pod.UID] = log
		put(c, c.pods, started)
	}
}

func (k *kubelet) startPod(ctx context.Context, pending *corev1.Pod) (pod *corev1.Pod, log string) {
	pod = pending.DeepCopy()
	var statuses []corev1.ContainerStatus
	for _, spec := range pod.Spec.Containers {
		var status corev1.ContainerStatus
		status, log = k.startContainer(ctx, spec)
		statuses = append(statuses, status)
	}
	ready := corev1.ConditionTrue
	if slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool { return !status.Ready }) {
		ready = corev1.ConditionFalse
	}
	pod.Status = corev1.PodStatus{
		Phase:             phaseOf(statuses),
		Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
		ContainerStatuses: statuses,
	}
	return pod, log
}

func phaseOf(statuses []corev1.ContainerStatus) corev1.PodPhase {
	isUncreated := func(status corev1.ContainerStatus) bool { return status.ImageID == "" }
	isAlive := func(status corev1.ContainerStatus) bool { return status.State.Terminated == nil }
	switch {
	case slices.ContainsFunc(statuses, isUncreated):
		return corev1.PodPending
	case slices.ContainsFunc(statuses, isAlive):
		return corev1.PodRunning
	}
	return corev1.PodFailed
}

func (k *kubelet) startContainer(ctx context.Context, spec corev1.Container) (_ corev1.ContainerStatus, log string) {
	status := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image}
	created, reason, err := k.create(ctx, spec.Image, spec.ImagePullPolicy)
	if err != nil {
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: err.Error()}
		return status, ""
	}
	status.ImageID = created.imageID
	status.ContainerID = "containerd://" + string(newUID())
	switch {
	case len(spec.Command) > 0:
		// The images of tests hold no programs, so every command fails. devload's pull pods expect that.
		status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "StartError", ExitCode: 128}
		return status, ""
	case strings.HasPrefix(created.output, "crash"):
		status.RestartCount = 1
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1}
	default:
		status.Ready = true
		status.State.Running = &corev1.ContainerStateRunning{}
	}
	return status, created.output
}

// create finds or pulls an image as the policy says. With an error, it returns the kubelet's reason for waiting.
func (k *kubelet) create(
	ctx context.Context, image string, policy corev1.PullPolicy,
) (_ container, reason string, _ error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if policy != corev1.PullAlways {
		if pulled, ok := k.pulled[image]; ok {
			return pulled, "", nil
		}
		if k.containerd == nil {
			return container{}, "ErrImagePull", fmt.Errorf("the node lacks %s", image)
		}
		id, output, err := k.containerd.ReadFile(ctx, image, outputFile)
		if id != "" {
			return container{imageID: id.String(), output: string(output)}, "CreateContainerError", err
		}
		if policy == corev1.PullNever {
			return container{}, "ErrImageNeverPull", err
		}
	}
	pulled, err := k.registry.pull(ctx, image)
	if err != nil {
		return container{}, "ErrImagePull", err
	}
	k.pulled[image] = pulled
	return pulled, "", nil
}
