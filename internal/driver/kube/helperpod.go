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

	"github.com/devload/devload/internal/base/grace"
)

const (
	helperLabel = "app.kubernetes.io/component"
	helperValue = "helper"
	// staleAfter is how long a finished helper may still be read by the process that made it.
	staleAfter = time.Minute
	// helperLifetime bounds a helper that runs one command. A helper that is a shell ends with its connection instead.
	helperLifetime = 30 * time.Minute
)

// Helper is a short-lived pod on one node.
type Helper struct {
	Namespace, Name string
	client          *Client
}

// StartHelper creates a pod that tolerates every taint and never restarts. It
// first deletes the helpers that a killed run has left on the node.
func (c *Client) StartHelper(ctx context.Context, namespace, node string, spec corev1.PodSpec) (*Helper, error) {
	c.deleteStaleHelpers(ctx, namespace, node)
	spec.NodeName = node
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	spec.AutomountServiceAccountToken = new(false)
	spec.EnableServiceLinks = new(false)
	spec.TerminationGracePeriodSeconds = new(int64(0))
	if !isShell(spec) {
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
	creating, done := grace.After(ctx)
	defer done()
	labels := map[string]string{ManagedBy: Manager, helperLabel: helperValue, "sidecar.istio.io/inject": "false"}
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: h.Name, Labels: labels}, Spec: spec}
	_, err := Pods.Create(creating, h.client, h.Namespace, pod)
	if apierrors.IsAlreadyExists(err) {
		return nil // An earlier try of this request made it.
	}
	return err
}

// IsHelper reports whether a pod is one that StartHelper made.
func IsHelper(pod corev1.Pod) bool {
	return pod.Labels[ManagedBy] == Manager && pod.Labels[helperLabel] == helperValue
}

func isShell(spec corev1.PodSpec) bool { return spec.Containers[0].Stdin }

// deleteStaleHelpers ignores failures, since the new helper does not depend on it.
func (c *Client) deleteStaleHelpers(ctx context.Context, namespace, node string) {
	ownOnNode := Selector{Labels: ManagedBy + "=" + Manager, Fields: "spec.nodeName=" + node}
	pods, _ := Pods.List(ctx, c, namespace, ownOnNode)
	for _, pod := range pods {
		if IsHelper(pod) && isStale(pod) {
			_ = Pods.Delete(ctx, c, namespace, pod.Name)
		}
	}
}

// isStale reports whether no other run of devload can still need a helper.
func isStale(pod corev1.Pod) bool {
	age := time.Since(pod.CreationTimestamp.Time)
	finished := HasEnded(pod)
	switch {
	case finished && isShell(pod.Spec):
		return true // Nobody reads a shell's log or status.
	case finished:
		return age > staleAfter
	case isShell(pod.Spec) && pod.Status.Phase != corev1.PodPending:
		return false // A shell that runs is in use, however old it is.
	}
	return age > helperLifetime
}

// Await watches the pod until done returns true or an error.
func (h *Helper) Await(ctx context.Context, done func(corev1.Pod) (bool, error)) error {
	phase := corev1.PodPending
	wait := Wait{On: []Subject{Pods.Named(h.Namespace, h.Name)}}
	err := h.client.Until(ctx, wait, func() (bool, error) {
		pod, err := Pods.Get(ctx, h.client, h.Namespace, h.Name)
		if err != nil {
			return false, fmt.Errorf("watch pod %s/%s: %w", h.Namespace, h.Name, err)
		}
		phase = pod.Status.Phase
		return done(pod)
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("pod %s/%s is still %s: %w", h.Namespace, h.Name, phase, context.Cause(ctx))
	}
	return err
}

// Remove deletes the pod, also after an interrupt. If that fails, a later run deletes it.
func (h *Helper) Remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace.Period)
	defer cancel()
	_ = Pods.Delete(ctx, h.client, h.Namespace, h.Name)
}
