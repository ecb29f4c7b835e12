package kube

import (
	"context"
	"net/http"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/pkg/event"
)

// RuntimeSocket asks a node's kubelet where its runtime listens. It returns nothing if the kubelet does not say.
func (c *Client) RuntimeSocket(ctx context.Context, node string) string {
	settings, err := c.kubeletSettings(ctx, node)
	socket := strings.TrimPrefix(settings.ContainerRuntimeEndpoint, "unix://")
	if err != nil || !path.IsAbs(socket) {
		return ""
	}
	return socket
}

// KubeletSettings is the part of a kubelet's configuration that devload reads.
type KubeletSettings struct {
	ContainerRuntimeEndpoint               string
	ImageGCHighThresholdPercent            int
	ImagePullCredentialsVerificationPolicy string
	PreloadedImagesVerificationAllowlist   []string
	FeatureGates                           map[string]bool
}

func (c *Client) kubeletSettings(ctx context.Context, node string) (KubeletSettings, error) {
	ctx, cancel := context.WithTimeout(event.Drop(ctx, event.Waiting), kubeletTimeout)
	defer cancel()
	request := Nodes.object(c, http.MethodGet, "", node).SubResource("proxy", "configz")
	answer, err := send[struct{ KubeletConfig KubeletSettings }](ctx, request)
	return answer.KubeletConfig, err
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
