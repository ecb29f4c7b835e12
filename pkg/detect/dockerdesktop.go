package detect

import corev1 "k8s.io/api/core/v1"

// dockerDesktop recognises both of its forms: a single node that shares the engine's images, and a kind cluster called
// desktop, which has its own.
func dockerDesktop(node corev1.Node) finding {
	if found := kind(node); found.clusterName == "desktop" {
		found.clusterType = DockerDesktop
		return found
	}
	if node.Status.NodeInfo.OSImage != "Docker Desktop" || node.Name != "docker-desktop" {
		return finding{}
	}
	return finding{
		clusterType: DockerDesktop,
		clusterName: node.Name,
		inContainer: true,
		evidence:    nodeFact(node, "runs on Docker Desktop's system"),
	}
}
