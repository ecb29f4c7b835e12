package detect

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func orbStack(node corev1.Node) finding {
	info := node.Status.NodeInfo
	if info.OSImage != "OrbStack" && !strings.Contains(info.KubeletVersion, "+orb") {
		return finding{}
	}
	return finding{
		clusterType: OrbStack,
		inContainer: true,
		evidence:    nodeFact(node, "runs kubelet %s on %s", info.KubeletVersion, info.OSImage),
	}
}
