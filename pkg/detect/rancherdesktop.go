package detect

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func rancherDesktop(node corev1.Node) finding {
	found := k3s(node)
	inItsVM := node.Name == "lima-rancher-desktop" || strings.Contains(node.Status.NodeInfo.OSImage, "Rancher Desktop")
	if found.clusterType == "" || !inItsVM {
		return finding{}
	}
	found.clusterType = RancherDesktop
	found.evidence = nodeFact(node, "is k3s in Rancher Desktop's VM")
	found.routes = []Route{vmRoute(node.Name, "rdctl", "shell", "sh")}
	return found
}
