package detect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/format/wasm"
)

// add appends a node. The first node that is recognised gives the cluster its type. A krustlet node never does,
// since it usually joins a cluster of another type.
func (c *Cluster) add(node corev1.Node, recognisers []recogniser) {
	described := describe(node)
	found := krustlet(node)
	if found.clusterType == Krustlet {
		described.Runtime = KrustletRuntime
		described.Platform = wasm.Platform()
	} else {
		found = firstFinding(node, recognisers)
		c.Type = cmp.Or(c.Type, found.clusterType)
		c.Name = cmp.Or(c.Name, found.clusterName)
	}
	if found.evidence != "" && !slices.Contains(c.Evidence, found.evidence) {
		c.Evidence = append(c.Evidence, found.evidence)
	}
	found.routes = append(found.routes, wslRoutes(node, found)...)
	described.Sockets = socketsOf(described.Runtime, found)
	described.Routes = routesTo(described, found)
	c.Nodes = append(c.Nodes, described)
}

func firstFinding(node corev1.Node, recognisers []recogniser) finding {
	for _, recognise := range recognisers {
		if found := recognise(node); found.clusterType != "" {
			return found
		}
	}
	return finding{}
}

func describe(node corev1.Node) Node {
	info := node.Status.NodeInfo
	runtime, version, _ := strings.Cut(info.ContainerRuntimeVersion, "://")
	described := Node{
		Name:           node.Name,
		Hostname:       node.Name,
		Labels:         node.Labels,
		NotReady:       !kube.NodeIsReady(node),
		Runtime:        Runtime(runtime),
		RuntimeVersion: version,
		KubeletVersion: info.KubeletVersion,
		Platform:       ocispec.Platform{OS: info.OperatingSystem, Architecture: info.Architecture},
	}
	for _, handler := range node.Status.RuntimeHandlers {
		described.Handlers = append(described.Handlers, handler.Name)
	}
	for _, address := range node.Status.Addresses {
		switch address.Type {
		case corev1.NodeHostName:
			described.Hostname = address.Address
		case corev1.NodeExternalIP:
			described.Addresses = slices.Insert(described.Addresses, 0, address.Address)
		case corev1.NodeInternalIP:
			described.Addresses = append(described.Addresses, address.Address)
		default:
		}
	}
	return described
}

const containerdSocket = "/run/containerd/containerd.sock"

// socketsOf lists where a node's runtime may listen. On a node of no known type, that is every product's socket.
func socketsOf(runtime Runtime, found finding) []string {
	switch {
	case runtime == Docker:
		return []string{"/var/run/docker.sock"}
	case runtime == CRIO:
		return []string{"/var/run/crio/crio.sock"}
	case len(found.sockets) > 0:
		return found.sockets
	case found.clusterType == "":
		return []string{k3sSocket, k0sSocket, microK8sSocket, containerdSocket}
	}
	return []string{containerdSocket}
}

// nodeFact formats a line of evidence about one node.
func nodeFact(node corev1.Node, format string, args ...any) string {
	return "node " + node.Name + " " + fmt.Sprintf(format, args...)
}
