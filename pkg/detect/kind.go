package detect

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	kindClusterLabel = "io.x-k8s.kind.cluster"
	kindRoleLabel    = "io.x-k8s.kind.role"
)

// kind reads the provider ID, which is kind://PROVIDER/CLUSTER/CONTAINER.
func kind(node corev1.Node) finding {
	path, isKind := strings.CutPrefix(node.Spec.ProviderID, "kind://")
	parts := strings.Split(path, "/")
	if !isKind || len(parts) != 3 {
		return finding{}
	}
	found := kindContainer(parts[0], parts[2])
	found.clusterName, found.evidence = parts[1], nodeFact(node, "has the provider ID %s", node.Spec.ProviderID)
	return found
}

func kindContainer(provider, container string) finding {
	return finding{clusterType: Kind, contained: true, routes: []Route{
		execRoute(provider, container), {Via: ViaKind, Provider: provider, Target: container, OnRequest: true},
	}}
}
