package detect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/clients"
)

// fromEngineFor finds the nodes for a user who may not list them, such as a namespace's admin.
// It picks the cluster in the engine that has the context's CA and the nodes of its pods, whatever its name is.
func fromEngineFor(
	ctx context.Context, api *kube.Client, connections *clients.Clients, options Options,
) (*Cluster, error) {
	docker, err := connections.NodeEngine(ctx)
	if err != nil {
		return nil, err
	}
	names, err := clustersIn(ctx, docker)
	if err != nil {
		return nil, err
	}
	pods, _ := kube.Pods.List(ctx, api, api.Namespace, kube.Selector{}) // If this fails, only the CA is compared.
	var proved []*Cluster
	for _, name := range names {
		candidate, err := fromEngine(ctx, connections, Options{Cluster: name, NodeEngine: options.NodeEngine})
		if err == nil && candidate.hasNodesOf(pods) && candidate.holdsAuthorityOf(ctx, api, docker) {
			proved = append(proved, candidate)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case len(proved) == 0:
		return nil, fmt.Errorf("no kind or k3d cluster in the engine at %s has its CA and its pods' nodes",
			docker.Host())
	case len(proved) > 1:
		return nil, fmt.Errorf("the clusters %s and %s both have its CA, and no pod shows which is meant",
			proved[0].Name, proved[1].Name)
	}
	cluster := proved[0]
	cluster.Kubeconfig, cluster.Context, cluster.Server = options.Kubeconfig, api.Context, api.Server()
	cluster.Evidence = append(cluster.Evidence,
		fmt.Sprintf("context %s may not list nodes, but its CA is in those containers", api.Context))
	for i, node := range cluster.Nodes {
		// A Node's name is its container's name in lower case.
		cluster.Nodes[i].Name, cluster.Nodes[i].Hostname = strings.ToLower(node.Name), node.Name
	}
	return cluster, nil
}

// clustersIn lists an engine's clusters in the form of Options.Cluster.
func clustersIn(ctx context.Context, docker *engine.Engine) ([]string, error) {
	names := map[string]bool{"kind/desktop": true} // Docker Desktop leaves this one out of its listings.
	for clusterType, product := range containerProducts() {
		containers, err := docker.Containers(ctx, product.clusterLabel)
		if err != nil {
			return nil, err
		}
		for _, container := range containers {
			names[string(clusterType)+"/"+container.Labels[product.clusterLabel]] = true
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func (c *Cluster) hasNodesOf(pods []corev1.Pod) bool {
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		isItsNode := func(node Node) bool { return strings.EqualFold(node.Name, pod.Spec.NodeName) }
		return pod.Status.Phase == corev1.PodRunning && !slices.ContainsFunc(c.Nodes, isItsNode)
	})
}

// holdsAuthorityOf reports whether the first running node has the API server's CA.
// Each node has to prove itself again before it is written to.
func (c *Cluster) holdsAuthorityOf(ctx context.Context, api *kube.Client, docker *engine.Engine) bool {
	for _, node := range c.Nodes {
		opened := shell.New(shell.Container(docker, node.Name), func(context.Context, shell.Run) error { return nil })
		reached, err := machine.Inspect(shell.Bind(ctx, opened), node.Sockets)
		opened.Close()
		if err == nil {
			return api.HasAuthority(ctx, reached.Authorities)
		}
	}
	return false
}
