package kubelet

import (
	"context"
	"path"
	"strings"

	"github.com/devload/devload/internal/driver/kube"
)

// Settings is the part of a kubelet's configuration that devload reads.
type Settings struct {
	ContainerRuntimeEndpoint string
	// ImageGCHighThresholdPercent is the disk use at which the kubelet starts to remove images.
	ImageGCHighThresholdPercent            int
	ImagePullCredentialsVerificationPolicy string
	PreloadedImagesVerificationAllowlist   []string
	FeatureGates                           map[string]bool
}

// SettingsOf asks a node's kubelet, through the API server.
func SettingsOf(ctx context.Context, api *kube.Client, node string) (Settings, error) {
	answer, err := kube.AskKubelet[struct{ KubeletConfig Settings }](ctx, api, node, "configz")
	return answer.KubeletConfig, err
}

// RuntimeSocket asks a node's kubelet where its runtime listens. It returns nothing if the kubelet does not say.
func RuntimeSocket(ctx context.Context, api *kube.Client, node string) string {
	settings, err := SettingsOf(ctx, api, node)
	socket := strings.TrimPrefix(settings.ContainerRuntimeEndpoint, "unix://")
	if err != nil || !path.IsAbs(socket) {
		return ""
	}
	return socket
}
