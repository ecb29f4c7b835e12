package detect

import corev1 "k8s.io/api/core/v1"

// krustlet is usually one node inside a cluster of another type.
func krustlet(node corev1.Node) finding {
	switch {
	case node.Labels["type"] == "krustlet":
		return finding{clusterType: Krustlet, evidence: nodeFact(node, "has the label type=krustlet")}
	case node.Status.NodeInfo.ContainerRuntimeVersion == "mvp":
		return finding{clusterType: Krustlet, evidence: nodeFact(node, "reports krustlet's runtime version, mvp")}
	}
	return finding{}
}
