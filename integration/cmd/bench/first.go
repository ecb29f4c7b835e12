//go:build linux

package main

import (
	"context"

	"github.com/devload/devload/integration/lab/replica"
)

// The cases of this file are about copies.

const firstLoad = "First load"

// largeProgram is the size of a usual operator's manager.
const largeProgram = 76_000_000

func (r *rig) first(ctx context.Context) error {
	peer, t := r.kindOrBaseline(firstTrial(firstLoad, 4))
	return r.intoEmpty(ctx, t, r.workload, r.devloadLoader(), peer)
}

func (r *rig) firstOne(ctx context.Context) error {
	ours := r.devloadToWorker()
	return r.intoEmpty(ctx, firstTrial(firstLoad+", 1 node", 4), r.workload, ours, r.asKind("kind", ours.nodes))
}

func (r *rig) firstLink(ctx context.Context) error {
	for situation, nodes := range map[string][]string{"": r.lab.Cluster.Nodes, ", 1 node": r.lab.Cluster.Nodes[1:2]} {
		linked, err := r.linkLoader(ctx, nodes)
		if err != nil {
			return err
		}
		t := firstTrial(firstLoad+throughLink+situation, 4)
		if err := r.intoEmpty(ctx, t, r.workload, linked, r.asKind("kind", nodes)); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) firstK3d(ctx context.Context) error {
	cluster, err := r.startOwnCluster(ctx, replica.K3d, 3)
	if err != nil {
		return err
	}
	ours := r.devloadLoader("--kubeconfig", cluster.Kubeconfig)
	ours.nodes = cluster.containers()
	peer := cluster.loader(loader{title: saveByExecTitle, prefix: "bench/save", lag: importLag}, ownCluster.saveByExec)
	return r.intoEmpty(ctx, firstTrial(firstLoad+" (3-node k3d)", 3), r.workload, ours, peer)
}

func firstTrial(situation string, factor float64) trial {
	return trial{
		situation: situation, cold: true, maxRounds: fewRounds, targets: []target{timesAsFast(factor), littleMemory},
	}
}

// intoEmpty compares loaders on nodes that have none of the image.
func (r *rig) intoEmpty(ctx context.Context, t trial, w workload, loaders ...loader) error {
	var sides []side
	for _, l := range loaders {
		built, err := w.build(ctx, l.imageName(0))
		if err != nil {
			return err
		}
		sides = append(sides, r.loadingEmpty(l, built))
	}
	return r.compare(ctx, t, sides...)
}

func (r *rig) changedLarge(ctx context.Context) error {
	if err := r.keepBase(ctx); err != nil {
		return err
	}
	if err := r.startRegistry(ctx); err != nil {
		return err
	}
	w := r.workload
	w.programSize = largeProgram
	return r.compare(ctx, trial{situation: "A program of 76 MB changed", targets: []target{timesAsFast(2)}},
		r.rebuilding(r.devloadLoader(), w.build, 1, 1), r.rebuilding(r.registryLoader(&r.lab.Engine), w.build, 1, 1))
}
