//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/devload/devload/integration/lab/process"
)

const (
	hugeImage = "bench/huge:dev"
	hugeLayer = 5_000_000_000
	hugeScale = 10 // Its base over the reference base.
)

// huge sends a huge layer to one node, and then times a change on top of it.
func (r *rig) huge(ctx context.Context) error {
	if err := r.checkWriteCounter(ctx); err != nil {
		return err
	}
	reference, err := r.referenceSize()
	if err != nil {
		return err
	}
	rest := max(hugeScale*reference-hugeLayer, programSize) // Two layers, as the reference base has.
	r.log.Printf("%s: generating a base of %s", r.current, megabytes(hugeLayer+rest))
	// BuildKit's cache would keep the layers on disk.
	r.afterCase(func(ctx context.Context) error { return r.docker(ctx, "builder", "prune", "--all", "--force") })
	base, err := r.generate(ctx, hugeImage, hugeLayer, rest)
	if err != nil {
		return err
	}
	err = r.compare(ctx, trial{
		situation: fmt.Sprintf("First load of a %g GB layer, 1 node", hugeLayer/1e9),
		cold:      true, maxRounds: 1, targets: []target{littleMemory, noCopy},
	}, r.loadingEmpty(r.devloadToWorker(bySending), base))
	if err != nil {
		return err
	}
	onHuge, peer := r.workload, r.devloadToWorker()
	onHuge.base = hugeImage
	peer.title, peer.prefix = "devload on the reference base", "bench/reference"
	return r.compare(ctx, trial{
		situation: fmt.Sprintf("%s on a base %.0f times as large, 1 node",
			topLayerChanged, float64(hugeLayer+rest)/float64(reference)),
		targets: []target{timesAsLong(1.2)},
	}, r.rebuilding(r.devloadToWorker(), onHuge.build, 1, 1), r.rebuilding(peer, r.workload.build, 1, 1))
}

// disk counts what devload writes to files while it sends the whole workload, from each source with random access.
func (r *rig) disk(ctx context.Context) error {
	if err := r.checkWriteCounter(ctx); err != nil {
		return err
	}
	fromEngine := r.devloadToWorker(bySending)
	built, err := r.workload.build(ctx, fromEngine.imageName(0))
	if err != nil {
		return err
	}
	once := func(source string, l loader) error {
		first := trial{
			situation: "First load from " + source + ", 1 node", cold: true, maxRounds: 1, targets: []target{noCopy},
		}
		return r.compare(ctx, first, r.loadingEmpty(l, built))
	}
	if err := once("the containerd store", fromEngine); err != nil {
		return err
	}
	archive := filepath.Join(r.user.Home, "image.tar")
	if err := process.Run(r.asUser(ctx, "docker", "save", "--output", archive, built.name)); err != nil {
		return err
	}
	fromArchive := fromEngine
	fromArchive.load = func(ctx context.Context, _ ...string) (sample, error) { return fromEngine.load(ctx, archive) }
	return errors.Join(once("an archive file", fromArchive), os.Remove(archive))
}

// checkWriteCounter fails where a copy in the user's temporary folder would go unseen, as on tmpfs.
func (r *rig) checkWriteCounter(ctx context.Context) error {
	const size = 2_000_000
	script := fmt.Sprintf(`head -c %d /dev/zero >"$TMPDIR/copy" && rm "$TMPDIR/copy"`, size)
	taken, err := timeProcess(r.asUser(ctx, "sh", "-c", script))
	if err == nil && taken.written < size {
		return fmt.Errorf("the kernel counted %d of %d bytes written in %s; put the lab's folder on a disk",
			taken.written, size, r.user.Home)
	}
	return err
}
