package detect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/internal/engine"
	"github.com/devload/devload/internal/problem"
)

// fromEngine finds a cluster's nodes by the labels of their containers.
func fromEngine(ctx context.Context, options Options) (*Cluster, error) {
	selector := options.Cluster
	product, name, _ := strings.Cut(selector, "/")
	if Type(product) != Kind || name == "" {
		return nil, problem.Usage.Errorf("--cluster %q names no cluster; write it as kind/NAME", selector)
	}
	docker, err := engine.ConnectTo(ctx, options.NodeEngine)
	if err != nil {
		return nil, err
	}
	defer docker.Close()
	containers, err := docker.Containers(ctx, kindClusterLabel)
	if err != nil {
		return nil, err
	}
	platform, err := docker.Platform(ctx)
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{Type: Kind, Name: name, NodeEngine: options.NodeEngine}
	var others []string
	for _, container := range containers {
		switch role := container.Labels[kindRoleLabel]; {
		case container.Labels[kindClusterLabel] != name:
			others = append(others, "kind/"+container.Labels[kindClusterLabel])
		case role == "control-plane" || role == "worker":
			cluster.Evidence = append(cluster.Evidence, fmt.Sprintf("container %s has the label %s=%s", container.Name, kindClusterLabel, name))
			cluster.Nodes = append(cluster.Nodes, Node{Name: container.Name, Platform: platform, Runtime: Containerd, Routes: kindRoutes("docker", container.Name)})
		}
	}
	if len(cluster.Nodes) == 0 {
		slices.Sort(others)
		fix := "create it first"
		if len(others) > 0 {
			fix = "choose one of: " + strings.Join(slices.Compact(others), ", ")
		}
		return nil, problem.ClusterNotFound.Errorf("the engine at %s has no cluster %s; %s", docker.Host(), selector, fix)
	}
	return cluster, nil
}
