package kube

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/sleep"
)

const (
	helperLabel  = "app.kubernetes.io/component"
	helperValue  = "helper"
	pollInterval = 100 * time.Millisecond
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
	// A request that is cut short could still create the pod, and nothing would know its name.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
	defer cancel()
	created, err := Pods.Create(creating, c, namespace, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "devload-",
			Labels:       map[string]string{ManagedBy: Manager, helperLabel: helperValue, "sidecar.istio.io/inject": "false"},
		},
		Spec: spec,
	})
	if err != nil {
		return nil, fmt.Errorf("create a pod in namespace %s: %w", namespace, err)
	}
	return &Helper{Namespace: namespace, Name: created.Name, client: c}, nil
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

// Await polls the pod until settled returns true or an error.
func (h *Helper) Await(ctx context.Context, settled func(corev1.Pod) (bool, error)) error {
	for {
		pod, err := Pods.Get(ctx, h.client, h.Namespace, h.Name)
		if err != nil {
			return fmt.Errorf("watch pod %s/%s: %w", h.Namespace, h.Name, err)
		}
		if done, err := settled(pod); done || err != nil {
			return err
		}
		if err := sleep.For(ctx, pollInterval); err != nil {
			return fmt.Errorf("pod %s/%s is still %s: %w", h.Namespace, h.Name, pod.Status.Phase, err)
		}
	}
}

// Remove deletes the pod, also after an interrupt. If that fails, a later run sweeps it.
func (h *Helper) Remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = Pods.Delete(ctx, h.client, h.Namespace, h.Name)
}
