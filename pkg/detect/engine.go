package detect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/clients"
)

// containerProduct is a product whose nodes can be found by their containers' labels.
type containerProduct struct {
	clusterLabel, roleLabel string
	nodeRoles               []string // Other containers are load balancers and registries.
	describe                func(provider, container string) finding
}

func containerProducts() map[Type]containerProduct {
	return map[Type]containerProduct{
		Kind: {kindClusterLabel, kindRoleLabel, []string{"control-plane", "worker"}, kindContainer},
		K3d:  {k3dClusterLabel, k3dRoleLabel, []string{"server", "agent"}, k3dContainer},
	}
}

// fromEngine describes the cluster that Options.Cluster names from its containers, with no API server.
func fromEngine(ctx context.Context, connections *clients.Clients, options Options) (*Cluster, error) {
	typeName, name, _ := strings.Cut(options.Cluster, "/")
	cluster := &Cluster{Type: Type(typeName), Name: name, NodeEngine: options.NodeEngine}
	product, known := containerProducts()[cluster.Type]
	if !known || name == "" {
		return nil, problem.Usage.Errorf("--cluster %q names no cluster; write it as kind/NAME or k3d/NAME",
			options.Cluster)
	}
	docker, err := connections.NodeEngine(ctx)
	if err != nil {
		return nil, err
	}
	containers, err := product.containers(ctx, docker, cluster)
	if err != nil {
		return nil, err
	}
	platform, err := docker.Platform(ctx)
	if err != nil {
		return nil, err
	}
	var otherClusters []string
	for _, container := range containers {
		switch owner := container.Labels[product.clusterLabel]; {
		case owner != name:
			otherClusters = append(otherClusters, typeName+"/"+owner)
		case slices.Contains(product.nodeRoles, container.Labels[product.roleLabel]):
			cluster.addContainer(product, container.Name, platform)
		}
	}
	if len(cluster.Nodes) == 0 {
		return nil, noSuchCluster(docker.Host(), options.Cluster, otherClusters)
	}
	return cluster, nil
}

// containers lists the containers of all the product's clusters, and any hidden nodes of the wanted cluster.
func (p containerProduct) containers(
	ctx context.Context, docker *engine.Engine, wanted *Cluster,
) ([]engine.Container, error) {
	listed, err := docker.Containers(ctx, p.clusterLabel)
	if err != nil {
		return nil, err
	}
	isWanted := func(container engine.Container) bool { return container.Labels[p.clusterLabel] == wanted.Name }
	if wanted.Type != Kind || slices.ContainsFunc(listed, isWanted) {
		return listed, nil
	}
	hidden, err := hiddenKindNodes(ctx, docker, wanted.Name)
	return append(listed, hidden...), err
}

func (c *Cluster) addContainer(product containerProduct, name string, platform ocispec.Platform) {
	found := product.describe("docker", name)
	fact := fmt.Sprintf("container %s has the label %s=%s", name, product.clusterLabel, c.Name)
	c.Evidence = append(c.Evidence, fact)
	c.Nodes = append(c.Nodes, Node{
		Name:     name,
		Platform: platform,
		Runtime:  Containerd,
		Sockets:  socketsOf(Containerd, found),
		Routes:   found.routes,
	})
}

func noSuchCluster(host, wanted string, others []string) error {
	fix := "create it first"
	if len(others) > 0 {
		slices.Sort(others)
		fix = "choose one of: " + strings.Join(slices.Compact(others), ", ")
	}
	return problem.ClusterNotFound.Errorf("the engine at %s has no cluster %s; %s", host, wanted, fix)
}

// hiddenKindNodes finds the nodes that Docker Desktop leaves out of its listings, by their names.
// kind calls them CLUSTER-ROLE, CLUSTER-ROLE2 and so on.
func hiddenKindNodes(ctx context.Context, docker *engine.Engine, cluster string) (found []engine.Container, _ error) {
	if !plainWord.MatchString(cluster) {
		return nil, nil
	}
	for _, role := range containerProducts()[Kind].nodeRoles {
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
