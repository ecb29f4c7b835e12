package loaders

import (
	"context"
	"fmt"
	"strings"

	"github.com/devload/devload/internal/noderuntime"
	"github.com/devload/devload/internal/reach"
	"github.com/devload/devload/pkg/detect"
)

// open follows a route to the node's runtime, and proves that it is this node's.
func (n *node) open(ctx context.Context, route detect.Route) (noderuntime.Runtime, error) {
	start, err := n.starter(ctx, route)
	if err != nil {
		return nil, err
	}
	shell := reach.NewShell(start, n.proveIdentity)
	runtime, err := noderuntime.OpenCtr(ctx, shell, noderuntime.Tools{
		Socket: "/run/containerd/containerd.sock", Ctr: []string{"ctr"}, Crictl: []string{"crictl"},
		NoLocalFlag: strings.HasPrefix(strings.TrimPrefix(n.RuntimeVersion, "v"), "1.6."),
	})
	if err != nil {
		shell.Close()
		return nil, err
	}
	if route.Via == detect.ViaKind {
		return newKindRuntime(runtime, n.loader.cluster.Name, route), nil
	}
	return runtime, nil
}

func (n *node) starter(ctx context.Context, route detect.Route) (reach.Starter, error) {
	switch route.Provider {
	case "docker":
		docker, err := n.loader.host.engine(ctx)
		return reach.Container(docker, route.Target), err
	case "podman", "nerdctl", "finch", "nerdctl.lima":
		return reach.Program(route.Provider, "exec", "--interactive", "--", route.Target, "sh"), nil
	}
	// The name comes from the cluster, which must not choose what runs on this machine.
	return nil, fmt.Errorf("its provider %q is none that devload knows", route.Provider)
}
