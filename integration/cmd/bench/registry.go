//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

const (
	registryPort = "5001"
	registryHost = "localhost:" + registryPort // Docker pushes to loopback without TLS.
)

// registryLoader pushes from an engine, and then pulls on all nodes at once. It needs startRegistry.
func (r *rig) registryLoader(engine *lab.Engine) loader {
	return r.registryLoaderFor(engine, r.lab.Cluster.Nodes)
}

func (r *rig) registryLoaderFor(engine *lab.Engine, nodes []string) loader {
	return loader{
		title: "`docker push`, `crictl pull`", prefix: registryHost + "/bench/" + r.current, nodes: nodes,
		load: func(ctx context.Context, names ...string) (sample, error) {
			return timed(func() error {
				push := engine.Docker(ctx, append([]string{"push"}, names...)...)
				if err := process.Run(r.user.Adopt(push)); err != nil {
					return err
				}
				return onEach(nodes, func(node string) error {
					pull := append([]string{"exec", node, "crictl", "pull"}, names...)
					return process.Run(r.asUser(ctx, "docker", pull...))
				})
			})
		},
	}
}

// startRegistry runs a registry until the case ends, and configures the nodes for it
// as kind's guide to a local registry does.
func (r *rig) startRegistry(ctx context.Context) error {
	point := func(node string) error { return r.pointAtRegistry(ctx, node, "/etc/containerd/certs.d") }
	if err := onEach(r.lab.Cluster.Nodes, point); err != nil {
		return err
	}
	stop, err := lab.StartRegistry(ctx, r.lab.Dir, ":"+registryPort) // Every address is the lab's own.
	if err == nil {
		r.stopAfterCase(stop)
	}
	return err
}

// pointAtRegistry makes the registry's name, on a node, mean the node's gateway.
func (r *rig) pointAtRegistry(ctx context.Context, node, hostsFolder string) error {
	gateway, err := r.lab.Engine.Gateway(ctx, node)
	if err != nil {
		return err
	}
	write := r.lab.Cluster.OnNode(ctx, node,
		"sh", "-c", `mkdir -p "$1" && cat >"$1/hosts.toml"`, "sh", hostsFolder+"/"+registryHost)
	write.Stdin = strings.NewReader(fmt.Sprintf("[host.%q]\n", "http://"+net.JoinHostPort(gateway, registryPort)))
	return process.Run(write)
}
