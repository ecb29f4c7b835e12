//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// ownCluster is a case's own cluster. Both sides run as root: only root may open
// the socket, and ssh refuses the lab's user, who has no account.
type ownCluster struct {
	*replica.Replica

	devload string
	flags   []string // For a load by SSH.
}

type ownLoad func(c ownCluster, ctx context.Context, name string) (sample, error)

// ownCase is a changed top layer on a cluster that is not the lab's.
type ownCase struct {
	product      replica.Product
	size         int
	ours, theirs ownLoad
	peerTitle    string
	targets      []target
}

func (r *rig) changedLocal(ctx context.Context) error {
	return r.onOwnCluster(ctx, ownCase{
		product: replica.Kubeadm, size: 1, ours: ownCluster.devloadLocally,
		peerTitle: "`docker save \\| ctr import`", theirs: ownCluster.saveLocally,
	})
}

func (r *rig) changedSSH(ctx context.Context) error {
	return r.onOwnCluster(ctx, ownCase{
		product: replica.Kubeadm, size: 2, ours: ownCluster.devloadBySSH,
		peerTitle: "`docker save \\| ssh ctr import`", theirs: ownCluster.saveBySSH,
	})
}

const saveByExecTitle = "`docker save \\| docker exec ctr import`"

// changedK3d has nodes with no perl, on which devload has only ctr and crictl to work with.
func (r *rig) changedK3d(ctx context.Context) error {
	return r.onOwnCluster(ctx, ownCase{
		product: replica.K3d, size: 3, ours: ownCluster.devloadPlainly,
		peerTitle: saveByExecTitle, theirs: ownCluster.saveByExec,
		targets: []target{timesAsFast(10)},
	})
}

func (r *rig) onOwnCluster(ctx context.Context, c ownCase) error {
	cluster, err := r.startOwnCluster(ctx, c.product, c.size)
	if err != nil {
		return err
	}
	ours := cluster.loader(loader{title: "devload", prefix: "bench/devload"}, c.ours)
	peer := cluster.loader(loader{title: c.peerTitle, prefix: "bench/save", lag: importLag}, c.theirs)
	situation := fmt.Sprintf("%s (%d-node %s)", topLayerChanged, c.size, c.product)
	return r.compare(ctx, trial{situation: situation, maxRounds: fewRounds, targets: c.targets},
		r.rebuilding(ours, r.workload.build, 1, 1), r.rebuilding(peer, r.workload.build, 1, 1))
}

// startOwnCluster returns a cluster that lasts until the case ends.
func (r *rig) startOwnCluster(ctx context.Context, product replica.Product, size int) (ownCluster, error) {
	r.log.Printf("%s: starting a %s cluster", r.current, product)
	options := replica.Options{Product: product, Nodes: make([]replica.NodeOptions, size)}
	started, err := replica.Start(ctx, r.lab, options)
	if err != nil {
		return ownCluster{}, err
	}
	r.afterCase(started.Delete)
	return ownCluster{Replica: started, devload: r.devload}, nil
}

func (c ownCluster) containers() []string {
	var containers []string
	for _, node := range c.Nodes {
		containers = append(containers, node.Container)
	}
	return containers
}

// loader completes a loader for this cluster.
func (c ownCluster) loader(l loader, load ownLoad) loader {
	l.nodes = c.containers()
	l.load = func(ctx context.Context, names ...string) (sample, error) { return load(c, ctx, names[0]) }
	return l
}

func (c ownCluster) devloadPlainly(ctx context.Context, name string) (sample, error) {
	return timeProcess(c.beside(ctx, c.devload, "load", name))
}

func (c ownCluster) devloadLocally(ctx context.Context, name string) (sample, error) {
	return timeProcess(c.Nodes[0].Command(ctx, replica.Root, c.devload, "load", name, "--via", "local"))
}

func (c ownCluster) devloadBySSH(ctx context.Context, name string) (sample, error) {
	load := c.beside(ctx, c.devload, "load", name,
		"--via", "ssh", "--ssh-user", string(replica.Admin), "--allow-context", c.Context)
	load.Args = append(load.Args, c.flags...)
	return timeDevload(load)
}

func (c ownCluster) saveLocally(ctx context.Context, name string) (sample, error) {
	return timeProcess(c.Nodes[0].Command(ctx, replica.Root, saveInto(name)...))
}

func (c ownCluster) saveBySSH(ctx context.Context, name string) (sample, error) {
	return c.saveToEach(ctx, name, func(node *replica.Node) []string {
		return []string{"ssh", string(replica.Admin) + "@" + node.Address, "sudo"}
	})
}

func (c ownCluster) saveByExec(ctx context.Context, name string) (sample, error) {
	return c.saveToEach(ctx, name, func(node *replica.Node) []string {
		return []string{"docker", "exec", "--interactive", node.Container}
	})
}

// saveToEach serves the nodes side by side, as devload does.
func (c ownCluster) saveToEach(ctx context.Context, name string, wayTo func(*replica.Node) []string) (sample, error) {
	return timed(func() error {
		var imports errgroup.Group
		for _, node := range c.Nodes {
			command := saveInto(name, wayTo(node)...)
			imports.Go(func() error { return process.Run(c.beside(ctx, command...)) })
		}
		return imports.Wait()
	})
}

// saveInto is the pipeline, with the words that lead to ctr.
func saveInto(name string, way ...string) []string {
	return slices.Concat([]string{"bash", "-o", "pipefail", "-c", `docker save "$0" | "$@"`, name},
		way, []string{"ctr", "--namespace=k8s.io", "images", "import", "-"})
}

func (c ownCluster) beside(ctx context.Context, command ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	folders := []string{"XDG_CACHE_HOME=" + c.Shared, "XDG_CONFIG_HOME=" + c.Shared}
	cmd.Env = slices.Concat(cmd.Environ(), c.Environment(), folders)
	return cmd
}
