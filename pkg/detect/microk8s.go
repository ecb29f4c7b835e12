package detect

import corev1 "k8s.io/api/core/v1"

const microK8sSocket = "/var/snap/microk8s/common/run/containerd.sock"

// microK8s runs in a multipass VM on macOS and Windows. That VM has the node's name.
func microK8s(node corev1.Node) finding {
	const label = "microk8s.io/cluster"
	if node.Labels[label] != "true" {
		return finding{}
	}
	return finding{
		clusterType: MicroK8s,
		evidence:    nodeFact(node, "has the label %s=true", label),
		sockets:     []string{microK8sSocket},
		routes:      []Route{vmRoute(node.Name, "multipass", "exec", node.Name, "--", "sh")},
	}
}
