package detect

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	k3dClusterLabel = "k3d.cluster"
	k3dRoleLabel    = "k3d.role"
)

var k3dNodeName = regexp.MustCompile(`^k3d-(.+)-(server|agent)-\d+$`)

// k3d is k3s in containers. Its Node objects look like plain k3s, so the engine is asked for the containers' labels.
func (e *evidence) k3d(node corev1.Node) finding {
	if k3s(node).clusterType == "" || !strings.HasPrefix(node.Name, "k3d-") {
		return finding{}
	}
	// A Node's name is its container's name in lower case, so several containers may match. Each gets a route.
	found := k3dContainer("docker", node.Name)
	var routes []Route
	for _, container := range e.k3dContainers() {
		if !strings.EqualFold(container.Name, node.Name) {
			continue
		}
		cluster := container.Labels[k3dClusterLabel]
		if len(routes) == 0 || slices.Contains(e.names, "k3d-"+cluster) {
			found.clusterName = cluster
		}
		routes = append(routes, execRoute("docker", container.Name))
	}
	if len(routes) > 0 {
		found.routes = routes
		found.evidence = nodeFact(node, "is k3s, in a container with the label %s=%s",
			k3dClusterLabel, found.clusterName)
		return found
	}
	match := k3dNodeName.FindStringSubmatch(node.Name)
	if match == nil || !strings.HasPrefix(node.Status.NodeInfo.OSImage, "K3s") {
		return finding{}
	}
	found.clusterName = match[1]
	found.evidence = nodeFact(node, "has k3d's form of name, and runs k3s's container image")
	return found
}

func k3dContainer(provider, container string) finding {
	return finding{
		clusterType: K3d,
		inContainer: true,
		sockets:     []string{k3sSocket},
		routes:      []Route{execRoute(provider, container)},
	}
}
