//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/devload/devload/integration/lab/relay"

	"github.com/devload/devload/integration/lab"
)

const (
	fleetSize = 20
	// fleetLayer is several times what devload buffers, so that the nodes cannot all be fed from memory.
	fleetLayer = 32_000_000
)

// twentyNodes compares a first load on twenty nodes with the same on one.
func (r *rig) twentyNodes(ctx context.Context) error {
	loaded, err := r.generate(ctx, "bench/fleet:dev", fleetLayer, fleetLayer)
	if err != nil {
		return err
	}
	const layerBytes = 2 * (fleetLayer + layerOverhead)
	source, host, err := r.startMeter(ctx)
	if err != nil {
		return err
	}
	var sides []side
	for _, size := range []int{fleetSize, 1} {
		name := fmt.Sprintf("fleet%d", size)
		l := r.devloadFrom(host, "--cluster", "kind/"+name, bySending)
		l.title = fmt.Sprintf("devload, %d-node cluster", size)
		l.nodes, err = r.startFleet(ctx, name, size)
		if err != nil {
			return err
		}
		sides = append(sides, r.loadingEmpty(perNode(l, source, layerBytes), loaded))
	}
	return r.compare(ctx, trial{
		situation: fmt.Sprintf("First load of %s on %d nodes, time per node", megabytes(layerBytes), fleetSize),
		cold:      true, maxRounds: fewRounds, targets: []target{noSlower, littleMemory, readOnce(layerBytes)},
	}, sides...)
}

// startMeter gives the main engine a second socket until the case ends, which counts what the engine sends.
func (r *rig) startMeter(ctx context.Context) (meter *relay.Relay, host string, _ error) {
	const socket = "/run/metered.sock"
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, "", err
	}
	meter = relay.Start(ctx, listener, r.lab.Engine.Host)
	r.stopAfterCase(meter.Stop)
	// It admits the same users as the engine's own socket.
	return meter, "unix://" + socket, errors.Join(os.Chown(socket, -1, lab.EngineGroup), os.Chmod(socket, 0o660))
}

// perNode divides a loader's time by its nodes, and adds what it read from the source.
func perNode(l loader, source *relay.Relay, layerBytes int64) loader {
	load := l.load
	l.load = func(ctx context.Context, names ...string) (sample, error) {
		before := source.Received.Load()
		taken, err := load(ctx, names...)
		taken.elapsed /= time.Duration(len(l.nodes))
		taken.read = source.Received.Load() - before
		if err == nil && taken.read < layerBytes {
			err = fmt.Errorf("only %d bytes of %d passed the meter, so it is not what the image is read through",
				taken.read, layerBytes)
		}
		return taken, err
	}
	return l
}

// startFleet returns nodes that last until the case ends.
func (r *rig) startFleet(ctx context.Context, name string, size int) ([]string, error) {
	r.log.Printf("%s: starting %s", r.current, name)
	nodes, err := r.lab.Engine.StartBareNodes(ctx, name, size)
	r.afterCase(nodes.Delete)
	return nodes.Names, err
}
