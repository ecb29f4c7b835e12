package loaders

import (
	"context"
	"io"
	"slices"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/internal/delta"
)

// layerDelta takes the place of one layer of a target.
type layerDelta struct {
	*layertar.Delta
	base delta.Base
}

// takesDeltas reports whether the node can get deltas, in this load or a later one.
func (j *job) takesDeltas() bool {
	return !j.loader.options.NoDelta && j.store.Capabilities().Deltas && !j.needsBlobs
}

// findBases has the probes ask for the earlier layers of each target's repository.
func (j *job) findBases() {
	if !j.takesDeltas() {
		return
	}
	for _, t := range j.targets {
		t.bases = j.loader.index.Bases(t.image.Name, t.variant.DiffIDs)
		for _, base := range t.bases {
			t.wanted.Bases = append(t.wanted.Bases, base.Chain())
		}
	}
}

// makeDeltas finds a delta for each missing layer that can have one. free releases the deltas.
func (l *Loader) makeDeltas(ctx context.Context, jobs []*job) (free func()) {
	makers := map[*image.Variant]*delta.Maker{}
	for variant, targets := range pendingByVariant(jobs) {
		maker := l.index.NewMaker(variant, targets[0].content, missingLayers(targets))
		makers[variant] = maker
		for _, j := range jobs {
			for _, t := range j.pending() {
				if t.variant == variant {
					j.chooseDeltas(ctx, t, maker)
				}
			}
		}
		maker.Finish()
	}
	return func() {
		for _, maker := range makers {
			maker.Close()
		}
	}
}

func (j *job) chooseDeltas(ctx context.Context, t *target, maker *delta.Maker) {
	t.deltas = map[int]layerDelta{}
	t.unfitBases = map[int]bool{}
	if j.loader.options.NoDelta || j.needsBlobs || t.wanted.Packed {
		return
	}
	for _, position := range t.action.layers {
		if t.content.Layers[position].Size < delta.SmallestBlob {
			continue
		}
		made, err := j.makeDelta(ctx, t, position, maker)
		if err != nil {
			j.node.Detailf(ctx, "layer %d of %s goes whole: %s", position+1, t.image.Name.Short(), err)
			t.unfitBases[position] = delta.RulesOutBase(err)
			continue
		}
		t.deltas[position] = made
	}
}

func (j *job) makeDelta(ctx context.Context, t *target, position int, maker *delta.Maker) (layerDelta, error) {
	at := slices.IndexFunc(t.bases, func(base delta.Base) bool {
		return base.Position() == position && base.IsOn(j.before)
	})
	switch {
	case !j.store.Capabilities().Deltas:
		return layerDelta{}, layertar.Refusal("deltas need containerd with overlayfs or native, and no kind route")
	case j.deltaFailed:
		return layerDelta{}, layertar.Refusal("a delta has failed on this node")
	case at < 0:
		return layerDelta{}, layertar.Refusal("the node has no earlier version of it that devload knows")
	}
	defer event.StartStep(ctx, j.node.Name, "compare")()
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	made, err := maker.Make(ctx, t.bases[at], watch)
	return layerDelta{Delta: made, base: t.bases[at]}, err
}

// storeDeltas returns the target's deltas, bottom first. Each counts in the report once it has been sent.
func (t *target) storeDeltas(progress *meter) []store.Delta {
	var deltas []store.Delta
	for _, position := range t.action.layers {
		made, hasDelta := t.deltas[position]
		if !hasDelta {
			continue
		}
		send := func(to io.Writer) error { return made.Copy(meteredWriter{to, &t.report, progress}) }
		next := store.Delta{
			Base:   made.base,
			Chain:  t.wanted.Chains[position],
			Blob:   ociarchive.Layer{Digest: made.Digest, Size: made.Size(), Copy: send},
			DiffID: made.DiffID,
		}
		if position > 0 {
			next.Below = t.wanted.Chains[position-1]
		}
		deltas = append(deltas, next)
	}
	return deltas
}

// countDeltas adds the target's deltas to its report.
func (t *target) countDeltas() {
	for _, made := range t.deltas {
		t.report.LayersPatched++
		t.report.FilesPatched += made.Files
		t.report.LayersPresent--
	}
}

// cameAsDelta reports whether the node has the layer at this position from a delta.
func (t *target) cameAsDelta(position int, node store.State) bool {
	_, has := node.Parents[t.wanted.Chains[position]]
	return has && !node.Parents.HasWhole(t.wanted.Chains[:position+1])
}
