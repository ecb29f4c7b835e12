package detect

import corev1 "k8s.io/api/core/v1"

// dockerDesktop is either one node that shares the engine, or a kind cluster called desktop, which does not.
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
