package kube

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/pkg/event"
)

// ForKubelet returns the context for a request that the API server passes on to a kubelet, which may be down.
// It ends after a few seconds, and it drops the notices of a wait, since they would blame the API server.
func ForKubelet(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(event.Drop(ctx, event.Waiting), 3*time.Second)
}

// AskKubelet decodes one of the pages that a node's kubelet serves, such as configz.
func AskKubelet[Answer any](ctx context.Context, c *Client, node, page string) (Answer, error) {
	ctx, cancel := ForKubelet(ctx)
	defer cancel()
	return send[Answer](ctx, Nodes.object(c, http.MethodGet, "", node).SubResource("proxy", page))
}

// ContainerIDs lists the runtime's IDs for the containers of the pods on a node that this user may see.
func (c *Client) ContainerIDs(ctx context.Context, node string) ([]string, error) {
	pods, err := c.VisiblePods(ctx, Selector{Fields: "spec.nodeName=" + node})
	var ids []string
	for _, pod := range pods {
		for _, status := range pod.Status.ContainerStatuses {
			_, id, _ := strings.Cut(status.ContainerID, "://")
			if id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids, err
}

// PodUIDs lists the UIDs of the pods on a node that this user may see.
func (c *Client) PodUIDs(ctx context.Context, node string) ([]string, error) {
	pods, err := c.VisiblePods(ctx, Selector{Fields: "spec.nodeName=" + node})
	var uids []string
	for _, pod := range pods {
		// A static pod runs under a hash of its file, which two clusters can share.
		if pod.UID != "" && pod.Annotations[corev1.MirrorPodAnnotationKey] == "" {
			uids = append(uids, string(pod.UID))
		}
	}
	return uids, err
}

// NodeIsReady reports whether its kubelet says that a node can run pods.
func NodeIsReady(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// VisiblePods lists the pods of all namespaces, or only of the context's if the user may list no more.
func (c *Client) VisiblePods(ctx context.Context, selector Selector) ([]corev1.Pod, error) {
	pods, err := Pods.List(ctx, c, "", selector)
	if apierrors.IsForbidden(err) {
		return Pods.List(ctx, c, c.Namespace, selector)
	}
	return pods, err
}
