package kube

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	helperLabel = "app.kubernetes.io/component"
	helperValue = "helper"
	// staleAfter is how long a finished helper may still be read by the devload that made it.
	staleAfter = time.Minute
	// helperLifetime bounds a helper that is no shell, which ends with its connection.
	helperLifetime = 30 * time.Minute
	cleanupTimeout = 5 * time.Second
)

// Helper is a short-lived pod on one node.
type Helper struct {
	Namespace, Name string
	client          *Client
}

// StartHelper creates a pod that tolerates every taint and never restarts. It
// first deletes the helpers that a killed run has left on the node.
func (c *Client) StartHelper(ctx context.Context, namespace, node string, spec corev1.PodSpec) (*Helper, error) {
	c.sweepHelpers(ctx, namespace, node)
	spec.NodeName, spec.RestartPolicy = node, corev1.RestartPolicyNever
	spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	spec.AutomountServiceAccountToken, spec.EnableServiceLinks, spec.TerminationGracePeriodSeconds = new(false), new(false), new(int64(0))
	if !spec.Containers[0].Stdin {
		spec.ActiveDeadlineSeconds = new(int64(helperLifetime.Seconds()))
	}
	// With a name that devload chose, a repeated request cannot make a second pod, and a failed one can be undone.
	helper := &Helper{Namespace: namespace, Name: "devload-" + strings.ToLower(rand.Text()[:10]), client: c}
	if err := helper.create(ctx, spec); err != nil {
		helper.Remove(ctx) // The server may have made the pod though its answer was lost.
		return nil, fmt.Errorf("create a pod in namespace %s: %w", namespace, err)
	}
	return helper, nil
}

func (h *Helper) create(ctx context.Context, spec corev1.PodSpec) error {
	// A request that an interrupt cut short could still make the pod after its removal, so it gets time to finish.
	creating, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	stop := context.AfterFunc(ctx, func() {
		time.AfterFunc(cleanupTimeout, func() { cancel(context.Cause(ctx)) })
	})
	defer stop()
	labels := map[string]string{ManagedBy: Manager, helperLabel: helperValue, "sidecar.istio.io/inject": "false"}
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: h.Name, Labels: labels}, Spec: spec}
	_, err := Pods.Create(creating, h.client, h.Namespace, pod)
	if apierrors.IsAlreadyExists(err) {
		return nil // An earlier try of this request made it.
	}
	return err
}

// IsHelper tells devload's own short-lived pods.
func IsHelper(pod corev1.Pod) bool {
	return pod.Labels[ManagedBy] == Manager && pod.Labels[helperLabel] == helperValue
}

func (c *Client) sweepHelpers(ctx context.Context, namespace, node string) {
	left, _ := Pods.List(ctx, c, namespace, Selector{Labels: ManagedBy + "=" + Manager, Fields: "spec.nodeName=" + node}) // Only tidying.
	for _, pod := range left {
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		isShell, age := pod.Spec.Containers[0].Stdin, time.Since(pod.CreationTimestamp.Time)
		// A shell that has ended has nothing more to tell, and one that runs is in use.
		if IsHelper(pod) && (finished && (isShell || age > staleAfter) || age > helperLifetime && (!isShell || pod.Status.Phase == corev1.PodPending)) {
			_ = Pods.Delete(ctx, c, namespace, pod.Name)
		}
	}
}

// Await watches the pod until settled returns true or an error.
func (h *Helper) Await(ctx context.Context, settled func(corev1.Pod) (bool, error)) error {
	phase := corev1.PodPending
	wait := Wait{On: []Subject{Pods.Named(h.Namespace, h.Name)}}
	err := h.client.Until(ctx, wait, func() (bool, error) {
		pod, err := Pods.Get(ctx, h.client, h.Namespace, h.Name)
		if err != nil {
			return false, fmt.Errorf("watch pod %s/%s: %w", h.Namespace, h.Name, err)
		}
		phase = pod.Status.Phase
		return settled(pod)
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("pod %s/%s is still %s: %w", h.Namespace, h.Name, phase, context.Cause(ctx))
	}
	return err
}

// Remove deletes the pod, also after an interrupt. If that fails, a later run sweeps it.
func (h *Helper) Remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = Pods.Delete(ctx, h.client, h.Namespace, h.Name)
}
