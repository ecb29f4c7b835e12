//go:build linux

package lab

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
)

// BareNodes are containers of [NodeImage] that run containerd alone, and so start at once and in any engine.
// They are labelled as kind labels a cluster's nodes, so `devload --cluster kind/NAME` loads them.
type BareNodes struct {
	Cluster string
	Names   []string

	engine *Engine
}

// StartBareNodes passes the flags to `docker run`. Unless they mount one, each node gets a volume for containerd.
// The caller must call Delete, also after a failure.
func (e *Engine) StartBareNodes(ctx context.Context, cluster string, count int, flags ...string) (BareNodes, error) {
	const boot = ". /usr/local/lib/init.sh; prepare_network() { :; }; prepare_node; supervise containerd containerd"
	if len(flags) == 0 {
		flags = []string{"--volume=/var/lib/containerd"}
	}
	nodes := BareNodes{Cluster: cluster, engine: e}
	var starting errgroup.Group
	for number := range count {
		name := fmt.Sprint(cluster, "-worker", number+1)
		nodes.Names = append(nodes.Names, name)
		run := slices.Concat([]string{
			"run", "--detach", "--name", name, "--hostname", name, "--privileged", "--network=none", "--tmpfs=/run",
			"--cgroupns=private", "--entrypoint=sh",
			"--label=io.x-k8s.kind.cluster=" + cluster, "--label=io.x-k8s.kind.role=worker",
		}, flags, []string{NodeImage, "-ec", boot})
		starting.Go(func() error {
			if err := process.Run(e.Docker(ctx, run...)); err != nil {
				return err
			}
			return process.Retry(ctx, 2*time.Minute, func() error {
				return process.Run(e.Docker(ctx, "exec", name, "crictl", "images"))
			})
		})
	}
	return nodes, starting.Wait()
}

// Delete removes the nodes, and the volumes that were made for them.
func (n BareNodes) Delete(ctx context.Context) error {
	remove := append([]string{"rm", "--force", "--volumes"}, n.Names...)
	return process.Run(n.engine.Docker(context.WithoutCancel(ctx), remove...))
}
