package detect

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	kindClusterLabel = "io.x-k8s.kind.cluster"
	kindRoleLabel    = "io.x-k8s.kind.role"
)

// recogniseKind reads provider IDs, which are kind://PROVIDER/CLUSTER/CONTAINER.
func recogniseKind(cluster *Cluster, nodes []corev1.Node) {
	for i, node := range nodes {
		path, isKind := strings.CutPrefix(node.Spec.ProviderID, "kind://")
		parts := strings.Split(path, "/")
		if !isKind || len(parts) != 3 {
			continue
		}
		cluster.Type, cluster.Name = Kind, parts[1]
		cluster.Evidence = append(cluster.Evidence, fmt.Sprintf("node %s has the provider ID %s", node.Name, node.Spec.ProviderID))
		cluster.Nodes[i].Routes = kindRoutes(parts[0], parts[2])
	}
}

func kindRoutes(provider, container string) []Route {
	return []Route{{Via: ViaExec, Provider: provider, Target: container}, {Via: ViaKind, Provider: provider, Target: container}}
}
