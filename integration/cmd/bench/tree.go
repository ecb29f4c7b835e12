//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// The cases of this file are about delta loads.

const oneLineChanged = "One line changed among 15,000 files"

func (r *rig) tree(ctx context.Context) error {
	if err := r.startRegistry(ctx); err != nil {
		return err
	}
	t := trial{situation: oneLineChanged, targets: []target{timesAsFast(5), fewBytesSent, littleNodeDisk, littleMemory}}
	if r.baseline != "" {
		return r.onTree(ctx, t.besideBaseline(littleMemory), r.devloadLoader(), r.baselineLoader())
	}
	return r.onTree(ctx, t, r.withNodeDisk(r.devloadLoader()), r.registryLoader(&r.lab.Engine))
}

func (r *rig) treeSmall(ctx context.Context) error {
	if err := r.startRegistry(ctx); err != nil {
		return err
	}
	edited, err := r.newTree(ctx)
	if err != nil {
		return err
	}
	for _, folder := range []string{"test", "src/cmd", "src/runtime", "src/crypto"} {
		if err := os.RemoveAll(filepath.Join(edited.folder, folder)); err != nil {
			return err
		}
	}
	files, _, err := measureFolder(edited.folder)
	if err != nil {
		return err
	}
	t := trial{situation: fmt.Sprintf("One line changed among %d files", files), targets: []target{timesAsFast(5)}}
	return r.compare(ctx, t, r.rebuilding(r.devloadLoader(), edited.build, 1, 1),
		r.rebuilding(r.registryLoader(&r.lab.Engine), edited.build, 1, 1))
}

func (r *rig) treeK3d(ctx context.Context) error {
	if err := r.startRegistry(ctx); err != nil {
		return err
	}
	cluster, err := r.startOwnCluster(ctx, replica.K3d, 3)
	if err != nil {
		return err
	}
	for _, node := range cluster.Nodes {
		if err := r.pointAtRegistry(ctx, node.Container, node.HostsFolder()); err != nil {
			return err
		}
	}
	ours := r.devloadLoader("--kubeconfig", cluster.Kubeconfig)
	ours.nodes = cluster.containers()
	t := trial{
		situation: oneLineChanged + " (3-node k3d)", maxRounds: fewRounds,
		targets: []target{timesAsFast(4), fewBytesSent},
	}
	return r.onTree(ctx, t, ours, r.registryLoaderFor(&r.lab.Engine, ours.nodes))
}

func (r *rig) treeSSH(ctx context.Context) error {
	cluster, err := r.startOwnCluster(ctx, replica.Kubeadm, 3)
	if err != nil {
		return err
	}
	for _, node := range cluster.containers() {
		if err := r.throttle(ctx, node, "50mbit"); err != nil {
			return err
		}
	}
	ours := cluster.loader(loader{title: "devload", prefix: "bench/devload"}, ownCluster.devloadBySSH)
	cluster.flags = []string{"--delta=false"}
	peer := cluster.loader(loader{title: wholeLayersTitle, prefix: "bench/whole"}, ownCluster.devloadBySSH)
	t := trial{
		situation: oneLineChanged + " (3-node kubeadm, 50 Mbit/s to each)", maxRounds: fewRounds,
		targets: []target{timesAsFast(5), fewBytesSent},
	}
	return r.onTree(ctx, t, ours, peer)
}

// throttle limits what goes to a node, at the lab's end of its link.
func (r *rig) throttle(ctx context.Context, node, rate string) error {
	number, err := process.Output(r.lab.Engine.Docker(ctx, "exec", node, "cat", "/sys/class/net/eth0/iflink"))
	if err != nil {
		return err
	}
	const script = `link=$(ip -o link | sed -n "s/^$0: \([^@]*\)@.*/\1/p"); ` +
		`tc qdisc add dev "$link" root tbf rate "$1" burst 64kb latency 50ms`
	return process.Run(exec.CommandContext(ctx, "sh", "-ec", script, number, rate))
}

// onTree compares two loaders on a tree that BuildKit builds. Each side's untimed run is its first load.
func (r *rig) onTree(ctx context.Context, t trial, ours, peer loader) error {
	edited, err := r.newTree(ctx)
	if err != nil {
		return err
	}
	return r.compare(ctx, t, r.rebuilding(ours, edited.build, 1, 1), r.rebuilding(peer, edited.build, 1, 1))
}

func (r *rig) treeLarge(ctx context.Context) error {
	edited, err := r.newTree(ctx)
	if err != nil {
		return err
	}
	peer := r.devloadLoader()
	peer.title, peer.prefix = "devload with 15,000 files", "bench/small"
	t := trial{
		situation: "One line changed in each tenth of 150,000 files", maxRounds: fewRounds,
		targets: []target{timesAsLong(11), littleMemory},
	}
	return r.compare(ctx, t,
		r.fromArchive(r.devloadLoader(), treeArchive{tree: edited, copies: 10}),
		r.fromArchive(peer, treeArchive{tree: edited, copies: 1}))
}

func (r *rig) treeRenewed(ctx context.Context) error {
	edited, err := r.newTree(ctx)
	if err != nil {
		return err
	}
	renewed := treeArchive{tree: edited, copies: 1, renewsTimes: true}
	t := trial{situation: "All of 15,000 files changed", targets: []target{timesAsLong(1.1)}}
	return r.compare(ctx, t,
		r.fromArchive(r.devloadLoader(bySending), renewed), r.fromArchive(r.wholeLayersLoader(), renewed))
}

func (r *rig) treeFirst(ctx context.Context) error {
	edited, err := r.newTree(ctx)
	if err != nil {
		return err
	}
	var sides []side
	for _, l := range []loader{r.devloadLoader(bySending), r.wholeLayersLoader()} {
		built, err := edited.build(ctx, l.imageName(0))
		if err != nil {
			return err
		}
		sides = append(sides, r.loadingEmpty(l, built))
	}
	t := trial{situation: "First load of 15,000 files", cold: true, targets: []target{timesAsLong(1.05)}}
	return r.compare(ctx, t, sides...)
}

const wholeLayersTitle = "`devload --delta=false`"

// wholeLayersLoader is the peer that shows what deltas cost where they do not help.
func (r *rig) wholeLayersLoader() loader {
	if r.baseline != "" {
		return r.baselineLoader()
	}
	l := r.devloadLoader("--delta=false")
	l.title, l.prefix = wholeLayersTitle, "bench/whole"
	return l
}

// fromArchive is the side that loads an archive, which is written anew before each run.
func (r *rig) fromArchive(l loader, archive treeArchive) side {
	archive.path = filepath.Join(r.user.Home, filepath.Base(l.prefix)+".tar")
	r.afterCase(func(context.Context) error { return os.RemoveAll(archive.path) })
	load := l.load
	l.load = func(ctx context.Context, _ ...string) (sample, error) { return load(ctx, archive.path) }
	return r.rebuilding(l, archive.build, 1, 1)
}

// withNodeDisk adds to each run by how much containerd's folder has grown on a node.
func (r *rig) withNodeDisk(l loader) loader {
	load := l.load
	l.load = func(ctx context.Context, names ...string) (sample, error) {
		before, err := r.nodeDisks(ctx, l.nodes)
		if err != nil {
			return sample{}, err
		}
		taken, err := load(ctx, names...)
		if err != nil {
			return sample{}, err
		}
		after, err := r.nodeDisks(ctx, l.nodes)
		for i := range after {
			taken.nodeDisk = max(taken.nodeDisk, after[i]-before[i])
		}
		return taken, err
	}
	return l
}

func (r *rig) nodeDisks(ctx context.Context, nodes []string) ([]int64, error) {
	sizes := make([]int64, len(nodes))
	return sizes, onEach(nodes, func(node string) error {
		usage, err := process.Output(r.lab.Engine.Docker(ctx, "exec", node, "du", "-sxB1", "/var/lib/containerd"))
		if err != nil {
			return err
		}
		size, _, _ := strings.Cut(usage, "\t")
		sizes[slices.Index(nodes, node)], err = strconv.ParseInt(size, 10, 64)
		return err
	})
}
