package detect

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const k0sSocket = "/run/k0s/containerd.sock"

func k0s(node corev1.Node) finding {
	version := node.Status.NodeInfo.KubeletVersion
	if !strings.Contains(version, "+k0s") {
		return finding{}
	}
	return finding{
		clusterType: K0s,
		evidence:    nodeFact(node, "runs kubelet %s", version),
		sockets:     []string{k0sSocket, containerdSocket},
	}
}
