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
	provider, cluster, container := parts[0], parts[1], parts[2]
	found := kindContainer(provider, container)
	found.clusterName = cluster
	found.evidence = nodeFact(node, "has the provider ID %s", node.Spec.ProviderID)
	return found
}

func kindContainer(provider, container string) finding {
	wholeArchive := Route{Via: ViaKind, Provider: provider, Target: container, OnRequest: true}
	return finding{clusterType: Kind, inContainer: true, routes: []Route{execRoute(provider, container), wholeArchive}}
}
