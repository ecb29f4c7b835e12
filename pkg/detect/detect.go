// Package detect works out which cluster a kubeconfig points at, and which
// routes may lead to its nodes. It never writes.
package detect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/clients"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/wasm"
)

// Options choose the cluster. The zero value means kubectl's current context.
type Options struct {
	Kubeconfig string // Empty means KUBECONFIG, or ~/.kube/config.
	Context    string
	// Cluster, such as "kind/dev" or "k3d/dev", finds the nodes through the engine,
	// with no kubeconfig and no API server. It excludes the two above.
	Cluster string
	// NodeEngine is the address or Docker context of the engine that runs the
	// nodes' containers. Empty means the engine that holds the user's images.
	NodeEngine string
	// Clients are the connections that a session of devload shares. Other callers leave it nil.
	Clients *clients.Clients
}

// finding is what one node's evidence says.
type finding struct {
	clusterType Type
	clusterName string // Empty if the node does not tell.
	evidence    string
	routes      []Route
	sockets     []string // Of containerd; none means the usual one.
	contained   bool     // The node is a container, so it is neither this machine nor has sshd.
}

// recogniser returns the zero finding for a node that is not of its type.
type recogniser func(corev1.Node) finding

// recognisers has the products that are built on another before that other.
func (e *evidence) recognisers() []recogniser {
	return []recogniser{
		dockerDesktop, kind, minikube, microK8s, orbStack, rancherDesktop, e.colima, e.k3d, k3s, k0s, e.kubeadm,
	}
}

// Detect describes the cluster. The nodes' own evidence decides its type; a context's name is at most a hint.
func Detect(ctx context.Context, options Options) (*Cluster, error) {
	target := clients.Target{Kubeconfig: options.Kubeconfig, Context: options.Context, NodeEngine: options.NodeEngine}
	connections, release := clients.OrNew(options.Clients, target)
	defer release()
	if options.Cluster != "" {
		if options.Context != "" || options.Kubeconfig != "" {
			return nil, problem.Usage.Errorf("--cluster finds the nodes without a kubeconfig; leave out either it, or --context and --kubeconfig")
		}
		return fromEngine(ctx, connections, options)
	}
	api, err := connections.API()
	if err != nil {
		return nil, err
	}
	nodes, err := api.ListNodes(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, suggestion(api))
	}
	if len(nodes) == 0 {
		return nil, problem.ClusterUnreachable.Errorf("the cluster of context %q has no nodes yet; wait until `kubectl get nodes` lists them", api.Context)
	}
	cluster := &Cluster{
		Kubeconfig: options.Kubeconfig, Context: api.Context, Server: api.Server(),
		NodeEngine: options.NodeEngine, shared: options.Clients,
	}
	more := newEvidence(ctx, api, connections)
	for _, node := range nodes {
		cluster.add(node, more.recognisers())
	}
	switch {
	case cluster.Type != "":
	case slices.ContainsFunc(cluster.Nodes, func(n Node) bool { return n.Runtime != KrustletRuntime }):
		cluster.Type, cluster.Evidence = Unknown, append(cluster.Evidence, "no node has the marks of a known type")
	default:
		cluster.Type = Krustlet
	}
	cluster.Name = cmp.Or(cluster.Name, api.Context)
	return cluster, ctx.Err()
}

func (c *Cluster) add(node corev1.Node, recognisers []recogniser) {
	described, found := describe(node), krustlet(node)
	if found.clusterType == Krustlet {
		described.Runtime, described.Platform = KrustletRuntime, wasm.Platform()
	} else {
		for _, recognise := range recognisers {
			if found = recognise(node); found.clusterType != "" {
				break
			}
		}
		c.Type, c.Name = cmp.Or(c.Type, found.clusterType), cmp.Or(c.Name, found.clusterName)
	}
	if found.evidence != "" && !slices.Contains(c.Evidence, found.evidence) {
		c.Evidence = append(c.Evidence, found.evidence)
	}
	found.routes = append(found.routes, wslRoutes(node, found)...)
	described.Sockets, described.Routes = socketsOf(described.Runtime, found), routesTo(described, found)
	c.Nodes = append(c.Nodes, described)
}

func describe(node corev1.Node) Node {
	info := node.Status.NodeInfo
	runtime, version, _ := strings.Cut(info.ContainerRuntimeVersion, "://")
	described := Node{
		Name: node.Name, Hostname: node.Name, Labels: node.Labels, NotReady: !kube.NodeIsReady(node), Runtime: Runtime(runtime), RuntimeVersion: version,
		Platform: ocispec.Platform{OS: info.OperatingSystem, Architecture: info.Architecture}, KubeletVersion: info.KubeletVersion,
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

// nodeFact words the evidence that one node gives.
func nodeFact(node corev1.Node, format string, args ...any) string {
	return "node " + node.Name + " " + fmt.Sprintf(format, args...)
}
