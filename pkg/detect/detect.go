// Package detect works out which cluster a kubeconfig points at, and which
// routes may lead to its nodes. It never writes.
package detect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/clients"
)

// Options choose the cluster. The zero value means kubectl's current context.
type Options struct {
	Kubeconfig string // Empty means KUBECONFIG, or ~/.kube/config.
	Context    string
	// Cluster, such as "kind/dev" or "k3d/dev", finds the nodes through the engine,
	// with no kubeconfig and no API server. It cannot be combined with Kubeconfig or Context.
	Cluster string
	// NodeEngine is the address or Docker context of the engine that runs the
	// nodes' containers. Empty means the engine that holds the user's images.
	NodeEngine string
	// Clients is optional; see package clients.
	Clients *clients.Clients
}

// finding is what a recogniser concludes from one node.
type finding struct {
	clusterType Type
	clusterName string // Empty if the node does not reveal it.
	evidence    string
	routes      []Route
	sockets     []string // containerd's sockets. Empty means the usual one.
	inContainer bool     // The node is a container, so it is not this machine and has no sshd.
}

// recogniser returns the zero finding for a node that is not of its type.
type recogniser func(corev1.Node) finding

// recognisers are tried in this order. A product that is built on another, as k3d is on k3s, comes before it.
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
			return nil, problem.Usage.Errorf("--cluster finds the nodes without a kubeconfig; " +
				"leave out either it, or --context and --kubeconfig")
		}
		return fromEngine(ctx, connections, options)
	}
	api, err := connections.API()
	if err != nil {
		return nil, err
	}
	nodes, err := api.ListNodes(ctx)
	if apierrors.IsForbidden(err) {
		cluster, engineErr := fromEngineFor(ctx, api, connections, options)
		if engineErr == nil {
			return cluster, nil
		}
		err = fmt.Errorf("%w\nThe engine does not lead to its nodes either: %w", err, engineErr)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, suggestion(api))
	}
	if len(nodes) == 0 {
		return nil, problem.ClusterUnreachable.Errorf(
			"the cluster of context %q has no nodes yet; wait until `kubectl get nodes` lists them", api.Context)
	}
	cluster := &Cluster{
		Kubeconfig: options.Kubeconfig,
		Context:    api.Context,
		Server:     api.Server(),
		NodeEngine: options.NodeEngine,
	}
	recognisers := newEvidence(ctx, api, connections).recognisers()
	for _, node := range nodes {
		cluster.add(node, recognisers)
	}
	if cluster.Type == "" {
		cluster.setFallbackType()
	}
	cluster.Name = cmp.Or(cluster.Name, api.Context)
	return cluster, ctx.Err()
}

// setFallbackType sets the type of a cluster in which no node was recognised.
func (c *Cluster) setFallbackType() {
	isNotKrustlet := func(node Node) bool { return node.Runtime != KrustletRuntime }
	if !slices.ContainsFunc(c.Nodes, isNotKrustlet) {
		c.Type = Krustlet
		return
	}
	c.Type = Unknown
	c.Evidence = append(c.Evidence, "no node has the marks of a known type")
}
