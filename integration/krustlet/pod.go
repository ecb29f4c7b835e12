package krustlet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
)

// Krustlet's own times.
const (
	errorPause   = 5 * time.Second
	firstBackoff = 10 * time.Second
	lastBackoff  = 300 * time.Second
)

// podRun takes one pod through krustlet's states.
type podRun struct {
	node   *Node
	pod    corev1.Pod
	record Record // Guarded by node.mu.
}

func (r *podRun) live(ctx context.Context) {
	crashBackoff := firstBackoff
	for failures := 1; ctx.Err() == nil; failures++ {
		modules, err := r.prepare(ctx)
		if err == nil {
			r.run(ctx, modules)
			return
		}
		// This state has no name: its reason is the error's text.
		r.enter(ctx, corev1.PodPending, err.Error(), err)
		if failures%4 != 0 {
			sleep(ctx, errorPause)
			continue
		}
		r.enter(ctx, corev1.PodPending, "CrashLoopBackoff", err)
		sleep(ctx, crashBackoff)
		crashBackoff = min(2*crashBackoff, lastBackoff)
	}
}

func (r *podRun) containers() []corev1.Container {
	return slices.Concat(r.pod.Spec.InitContainers, r.pod.Spec.Containers)
}

// prepare returns a module for each container. It pulls before it looks at any volume.
func (r *podRun) prepare(ctx context.Context) ([][]byte, error) {
	r.enter(ctx, corev1.PodPending, "Registered", nil)
	for _, container := range r.pod.Spec.Containers {
		if _, err := parseName(container.Image); err != nil {
			return nil, err
		}
		if strings.HasPrefix(container.Image, "k8s.gcr.io/kube-proxy") {
			return nil, errors.New("Cannot run kube-proxy") //nolint:staticcheck // Krustlet's text.
		}
	}
	r.enter(ctx, corev1.PodPending, "Resources", nil)
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		r.enter(ctx, corev1.PodPending, "ImagePull", nil)
		modules, err := r.fetch(ctx)
		if err == nil {
			r.enter(ctx, corev1.PodPending, "VolumeMount", nil)
			return modules, r.findVolumes(ctx)
		}
		r.enter(ctx, corev1.PodPending, "ImagePullBackoff", err)
		if !sleep(ctx, backoff) {
			return nil, ctx.Err()
		}
	}
}

func (r *podRun) fetch(ctx context.Context) (modules [][]byte, err error) {
	for _, container := range r.containers() {
		request := Request{Image: container.Image, Policy: container.ImagePullPolicy}
		if err := r.logIn(ctx, &request); err != nil {
			return nil, err
		}
		module, err := r.node.Fetcher.Fetch(ctx, request)
		if err != nil {
			return nil, err
		}
		modules = append(modules, module)
	}
	return modules, nil
}

// findVolumes fails for a missing ConfigMap, also one that is optional or that no container mounts.
func (r *podRun) findVolumes(ctx context.Context) error {
	for _, volume := range r.pod.Spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			if _, err := kube.ConfigMaps.Get(ctx, r.node.client, r.pod.Namespace, volume.ConfigMap.Name); err != nil {
				//nolint:staticcheck // Krustlet's text.
				return fmt.Errorf("Unable to mount volume %s: ApiError: %w", volume.Name, err)
			}
		case volume.Secret == nil && volume.PersistentVolumeClaim == nil && volume.HostPath == nil &&
			volume.DownwardAPI == nil && volume.Projected == nil:
			return errors.New("Unsupported volume type") //nolint:staticcheck // Krustlet's text.
		}
	}
	return nil
}

// run ignores the restart policy, as krustlet does.
func (r *podRun) run(ctx context.Context, modules [][]byte) {
	defer r.note(func(record *Record) { record.Ended = true })
	r.enter(ctx, corev1.PodRunning, "Initializing", nil)
	for i, container := range r.containers() {
		if i == len(r.pod.Spec.InitContainers) {
			r.enter(ctx, corev1.PodPending, "Starting", nil)
			r.enter(ctx, corev1.PodRunning, "Running", nil)
		}
		r.note(func(record *Record) { record.Started, record.Err = true, nil })
		if err := Run(ctx, modules[i], container, r); err != nil {
			reason, _, _ := strings.Cut(err.Error(), ":")
			r.enter(ctx, corev1.PodFailed, reason, err)
			return
		}
	}
	r.enter(ctx, corev1.PodSucceeded, "Completed", nil)
}

// enter goes on when the status cannot be written, as krustlet does.
func (r *podRun) enter(ctx context.Context, phase corev1.PodPhase, reason string, cause error) {
	if ctx.Err() != nil {
		return
	}
	r.note(func(record *Record) {
		record.Reasons = append(record.Reasons, reason)
		if cause != nil {
			record.Err = cause
		}
	})
	status := corev1.PodStatus{Phase: phase, Reason: reason, Message: reason}
	_ = r.node.patchStatus(ctx, status, "pod", r.pod.Name, "--namespace="+r.pod.Namespace)
}
