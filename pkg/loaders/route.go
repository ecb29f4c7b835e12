package loaders

import (
	"context"
	"fmt"
	"strings"

	"github.com/devload/devload/internal/driver/noderuntime"
	reach "github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// shell is a node's shell, and what was found there when it last connected.
type shell struct {
	*reach.Shell
	site noderuntime.Site
}

// open follows a route to the node's runtime, and proves that it is this node's.
// It may fill in the route's target.
func (n *node) open(ctx context.Context, route *detect.Route) (noderuntime.Runtime, error) {
	if n.Runtime == detect.KrustletRuntime {
		return n.openKrustlet(ctx, route)
	}
	switch route.Via {
	case detect.ViaEngine:
		return n.openSharedEngine(ctx)
	case detect.ViaLocal:
		return n.openLocal(ctx)
	default:
	}
	opened, err := n.openShell(ctx, route)
	if err != nil {
		return nil, err
	}
	return n.runtimeBehind(ctx, opened, *route)
}

func (n *node) openShell(ctx context.Context, route *detect.Route) (*shell, error) {
	switch {
	case route.Via == detect.ViaSSH:
		return n.openSSH(ctx, route)
	case route.Via == detect.ViaPod:
		start, err := n.podStarter()
		if err != nil {
			return nil, err
		}
		// The API server put the pod on this node, so that needs no further proof.
		return n.startShell(ctx, start, true)
	case route.Provider == "docker":
		docker, err := n.loader.host.engine(ctx)
		if err != nil {
			return nil, err
		}
		return n.startShell(ctx, reach.Container(docker, route.Target), false)
	}
	return n.openByProgram(ctx, route)
}

func (n *node) startShell(ctx context.Context, start reach.Starter, proved bool) (*shell, error) {
	opened := &shell{}
	opened.Shell = reach.NewShell(start, func(ctx context.Context, run func(reach.Script) ([]byte, error)) (err error) {
		if n.Runtime == detect.KrustletRuntime {
			return n.admitKrustlet(ctx, run)
		}
		opened.site, err = n.admit(ctx, run, proved)
		return err
	})
	return opened, opened.Connect(ctx)
}

func (n *node) podStarter() (reach.Starter, error) {
	api, err := n.loader.host.api()
	if err != nil {
		return nil, err
	}
	// A folder that the node lacks would be created there, so only those it is sure to have.
	borrowed := []string{"/bin", "/usr", "/lib"}
	switch clusterType := n.loader.cluster.Type; {
	case clusterType == detect.K3d:
		borrowed = borrowed[:1]
	case n.Platform.Architecture == "amd64" && clusterType != detect.RancherDesktop:
		borrowed = append(borrowed, "/lib64")
	}
	return reach.Pod(api, reach.PodOptions{Node: n.Name, Namespace: n.loader.namespace(api), Borrowed: borrowed}), nil
}

// engineProgram is what loads images for a runtime other than containerd.
func engineProgram(runtime detect.Runtime) string {
	return map[detect.Runtime]string{detect.Docker: "docker", detect.CRIO: "podman"}[runtime]
}

func (n *node) runtimeBehind(ctx context.Context, opened *shell, route detect.Route) (noderuntime.Runtime, error) {
	runtime, err := n.driveRuntime(ctx, opened, route)
	if err != nil {
		opened.Close()
		return nil, deadEndError{err}
	}
	n.shell = opened
	return runtime, nil
}

func (n *node) driveRuntime(ctx context.Context, opened *shell, route detect.Route) (noderuntime.Runtime, error) {
	if name := engineProgram(n.Runtime); name != "" {
		program, err := opened.site.EngineProgram(name)
		return &noderuntime.Engine{Driver: noderuntime.EngineProgram{Shell: opened, Program: program}, WholeImages: n.Runtime == detect.CRIO}, err
	}
	if n.Runtime != detect.Containerd {
		return nil, fmt.Errorf("devload cannot load its runtime, %q; use `devload load --via registry`", n.Runtime)
	}
	tools, err := opened.site.Tools()
	if err != nil {
		return nil, err
	}
	if route.Via == detect.ViaExec {
		tools.Version = strings.TrimPrefix(n.RuntimeVersion, "v") // A node's image has only the one containerd.
	}
	ctr := noderuntime.NewCtr(opened, tools)
	if route.Via != detect.ViaKind {
		socket, err := noderuntime.OpenTunnel(ctx, opened.Shell, tools)
		if err == nil {
			n.ctr = ctr
			return socket, nil
		}
		// Whatever kept the tunnel shut, ctr either does without it or says what is wrong.
		n.note(fmt.Sprintf("using ctr, since there is no tunnel to containerd: %s", err))
	}
	if err := ctr.Connect(ctx, n.note); err != nil {
		return nil, err
	}
	n.ctr = ctr
	if route.Via == detect.ViaKind {
		return &kindRuntime{Ctr: ctr, cluster: n.loader.cluster.Name, route: route}, nil
	}
	return ctr, nil
}
