package detect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/clients"
	"github.com/devload/devload/internal/driver/engine"
)

// containerised is a product whose nodes can be found by their containers' labels.
type containerised struct {
	clusterLabel, roleLabel string
	nodeRoles               []string // Other containers are load balancers and registries.
	describe                func(provider, container string) finding
}

func containerisedProducts() map[Type]containerised {
	return map[Type]containerised{
		Kind: {kindClusterLabel, kindRoleLabel, []string{"control-plane", "worker"}, kindContainer},
		K3d:  {k3dClusterLabel, k3dRoleLabel, []string{"server", "agent"}, k3dContainer},
	}
}

func fromEngine(ctx context.Context, connections *clients.Clients, options Options) (*Cluster, error) {
	typeName, name, _ := strings.Cut(options.Cluster, "/")
	product, known := containerisedProducts()[Type(typeName)]
	if !known || name == "" {
		return nil, problem.Usage.Errorf("--cluster %q names no cluster; write it as kind/NAME or k3d/NAME", options.Cluster)
	}
	docker, err := connections.NodeEngine(ctx)
	if err != nil {
		return nil, err
	}
	containers, err := docker.Containers(ctx, product.clusterLabel)
	if err != nil {
		return nil, err
	}
	isListed := slices.ContainsFunc(containers, func(c engine.Container) bool { return c.Labels[product.clusterLabel] == name })
	if !isListed && Type(typeName) == Kind {
		hidden, err := kindContainersByName(ctx, docker, name)
		if err != nil {
			return nil, err
		}
		containers = append(containers, hidden...)
	}
	platform, err := docker.Platform(ctx)
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{Type: Type(typeName), Name: name, NodeEngine: options.NodeEngine}
	var others []string
	for _, container := range containers {
		switch owner := container.Labels[product.clusterLabel]; {
		case owner != name:
			others = append(others, typeName+"/"+owner)
		case slices.Contains(product.nodeRoles, container.Labels[product.roleLabel]):
			found := product.describe("docker", container.Name)
			cluster.Evidence = append(cluster.Evidence, fmt.Sprintf("container %s has the label %s=%s", container.Name, product.clusterLabel, name))
			cluster.Nodes = append(cluster.Nodes, Node{
				Name: container.Name, Platform: platform, Runtime: Containerd, Sockets: socketsOf(Containerd, found), Routes: found.routes,
			})
		}
	}
	if len(cluster.Nodes) == 0 {
		slices.Sort(others)
		fix := "create it first"
		if len(others) > 0 {
			fix = "choose one of: " + strings.Join(slices.Compact(others), ", ")
		}
		return nil, problem.ClusterNotFound.Errorf("the engine at %s has no cluster %s; %s", docker.Host(), options.Cluster, fix)
	}
	return cluster, nil
}

// kindContainersByName finds the nodes that Docker Desktop leaves out of its listings.
// kind calls them CLUSTER-ROLE, CLUSTER-ROLE2 and so on.
func kindContainersByName(ctx context.Context, docker *engine.Engine, cluster string) (found []engine.Container, _ error) {
	if !plainWord.MatchString(cluster) {
		return nil, nil
	}
	for _, role := range containerisedProducts()[Kind].nodeRoles {
		name := cluster + "-" + role
		for number := 2; ; number++ {
			container, err := docker.Container(ctx, name)
			if err != nil {
				return nil, err
			}
			if container == nil || container.Labels[kindClusterLabel] != cluster {
				break
			}
			found = append(found, *container)
			name = fmt.Sprint(cluster, "-", role, number)
		}
	}
	return found, nil
}
