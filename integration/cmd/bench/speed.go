//go:build linux

package main

import (
	"context"
	"os/exec"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

const (
	topLayerChanged = "Top layer changed"
	nothingChanged  = "Nothing changed"
)

// against compares devload with a peer, on nodes that have the base, with count images of which some change.
func (r *rig) against(ctx context.Context, peer loader, count, changed int, t trial) error {
	if err := r.keepBase(ctx); err != nil {
		return err
	}
	return r.compare(ctx, t,
		r.rebuilding(r.devloadLoader(), r.workload.build, count, changed),
		r.rebuilding(peer, r.workload.build, count, changed))
}

func (r *rig) changed(ctx context.Context) error {
	peer, t := r.kindOrBaseline(trial{situation: topLayerChanged, targets: []target{timesAsFast(15)}})
	return r.against(ctx, peer, 1, 1, t)
}

func (r *rig) unchanged(ctx context.Context) error {
	peer, t := r.kindOrBaseline(trial{situation: nothingChanged, maxRounds: fewRounds})
	return r.against(ctx, peer, 1, 0, t)
}

func (r *rig) many(ctx context.Context) error {
	peer, t := r.kindOrBaseline(trial{
		situation: "20 images on one base, 2 changed", maxRounds: fewRounds, targets: []target{timesAsFast(15)},
	})
	return r.against(ctx, peer, 20, 2, t)
}

func (r *rig) changedRegistry(ctx context.Context) error {
	if err := r.startRegistry(ctx); err != nil {
		return err
	}
	t := trial{situation: topLayerChanged, targets: []target{timesAsFast(1.3)}}
	return r.against(ctx, r.registryLoader(&r.lab.Engine), 1, 1, t)
}

func (r *rig) unchangedRegistry(ctx context.Context) error {
	if err := r.startRegistry(ctx); err != nil {
		return err
	}
	t := trial{situation: nothingChanged, targets: []target{noSlower}}
	return r.against(ctx, r.registryLoader(&r.lab.Engine), 1, 0, t)
}

func (r *rig) changedClassic(ctx context.Context) error {
	if err := r.keepBase(ctx); err != nil {
		return err
	}
	if err := r.startRegistry(ctx); err != nil {
		return err
	}
	r.log.Printf("%s: starting an engine with the classic store", r.current)
	classic, err := r.lab.StartEngine(ctx, lab.EngineOptions{Store: lab.Classic})
	if err != nil {
		return err
	}
	r.afterCase(func(context.Context) error { return classic.Stop() })
	// A copy, since another build of the base would have other layers than the nodes.
	const script = `docker save "$0" | docker --host "$1" load`
	err = process.Run(exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", script, lowerImage, classic.Host))
	if err != nil {
		return err
	}
	w := r.workload
	w.engine = classic
	return r.compare(ctx, trial{situation: topLayerChanged + ", classic store", targets: []target{timesAsLong(1.25)}},
		r.rebuilding(r.devloadFrom(classic.Host), w.build, 1, 1),
		r.rebuilding(r.registryLoader(classic), w.build, 1, 1))
}
