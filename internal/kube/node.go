package kube

import (
	"context"
	"net/http"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// RuntimeSocket asks a node's kubelet where its runtime listens. It returns nothing if the kubelet does not say.
func (c *Client) RuntimeSocket(ctx context.Context, node string) string {
	ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
	defer cancel()
	settings, err := request[struct {
		KubeletConfig struct{ ContainerRuntimeEndpoint string }
	}](ctx, c, call{method: http.MethodGet, path: Nodes.path("", node, "proxy", "configz")})
	socket := strings.TrimPrefix(settings.KubeletConfig.ContainerRuntimeEndpoint, "unix://")
	if err != nil || !path.IsAbs(socket) {
		return ""
	}
	return socket
}

// ContainerIDs lists the runtime's IDs for the containers of the pods on a node that this user may see.
func (c *Client) ContainerIDs(ctx context.Context, node string) ([]string, error) {
	pods, err := c.podsOn(ctx, node)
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

func (c *Client) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	onNode := Selector{Fields: "spec.nodeName=" + node}
	pods, err := Pods.List(ctx, c, "", onNode)
	if apierrors.IsForbidden(err) {
		return Pods.List(ctx, c, c.Namespace, onNode)
	}
	return pods, err
}
