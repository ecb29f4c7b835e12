package detect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// wslRoutes lead from Windows to a cluster that was installed in WSL's default distribution.
// The desktop products run on WSL's kernel too, but have routes of their own.
func wslRoutes(node corev1.Node, found finding) []Route {
	onWSL := strings.Contains(node.Status.NodeInfo.KernelVersion, "microsoft-standard")
	hasOwnRoutes := slices.Contains([]Type{RancherDesktop, Minikube, Krustlet}, found.clusterType)
	if !onWSL || found.inContainer || hasOwnRoutes {
		return nil
	}
	return []Route{vmRoute(node.Name, "wsl.exe", "--user", "root", "--exec", "sh")}
}
