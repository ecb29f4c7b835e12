// Package detect works out which cluster a kubeconfig points at, and which
// routes may lead to its nodes. It never writes.
package detect

import (
	"context"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/kube"
	"github.com/devload/devload/internal/problem"
)

// Options choose the cluster. The zero value means kubectl's current context.
type Options struct {
	Kubeconfig string // Empty means KUBECONFIG, or ~/.kube/config.
	Context    string
	// Cluster, such as "kind/dev", finds the nodes through the engine, with no
	// kubeconfig and no API server. It excludes the other two.
	Cluster string
	// NodeEngine is the address or Docker context of the engine that runs the
	// nodes' containers. Empty means the engine that holds the user's images.
	NodeEngine string
}

// Detect describes the cluster. The nodes' own evidence decides its type, never a context's name.
func Detect(ctx context.Context, options Options) (*Cluster, error) {
	if options.Cluster != "" {
		if options.Context != "" || options.Kubeconfig != "" {
			return nil, problem.Usage.Errorf("--cluster finds the nodes without a kubeconfig; leave out either it, or --context and --kubeconfig")
		}
		return fromEngine(ctx, options)
	}
	api, err := kube.Open(options.Kubeconfig, options.Context)
	if err != nil {
		return nil, err
	}
	nodes, err := api.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, problem.ClusterUnreachable.Errorf("the cluster of context %q has no nodes yet; wait until `kubectl get nodes` lists them", api.Context)
	}
	cluster := &Cluster{Type: Unknown, Name: api.Context, Kubeconfig: options.Kubeconfig, Context: api.Context, Server: api.Server(), NodeEngine: options.NodeEngine}
	for _, node := range nodes {
		cluster.Nodes = append(cluster.Nodes, describe(node))
	}
	recogniseKind(cluster, nodes)
	return cluster, nil
}

func describe(node corev1.Node) Node {
	info := node.Status.NodeInfo
	runtime, version, _ := strings.Cut(info.ContainerRuntimeVersion, "://")
	return Node{
		Name: node.Name, Runtime: Runtime(runtime), RuntimeVersion: version,
		Platform: ocispec.Platform{OS: info.OperatingSystem, Architecture: info.Architecture},
	}
}
