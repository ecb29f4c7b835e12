package detect

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const k3sSocket = "/run/k3s/containerd/containerd.sock"

func k3s(node corev1.Node) finding {
	version := node.Status.NodeInfo.KubeletVersion
	found := finding{clusterType: K3s, sockets: []string{k3sSocket}}
	switch {
	case strings.Contains(version, "+k3s"):
		found.evidence = nodeFact(node, "runs kubelet %s", version)
	case strings.HasPrefix(node.Spec.ProviderID, "k3s://"):
		found.evidence = nodeFact(node, "has the provider ID %s", node.Spec.ProviderID)
	default:
		return finding{}
	}
	var args []string
	_ = json.Unmarshal([]byte(node.Annotations["k3s.io/node-args"]), &args) // By default, k3s runs its own containerd.
	for i := 1; i < len(args); i++ {
		if args[i-1] == "--container-runtime-endpoint" {
			found.sockets = []string{strings.TrimPrefix(args[i], "unix://")}
		}
	}
	return found
}
