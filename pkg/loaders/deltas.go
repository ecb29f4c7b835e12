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

// layerDelta takes the place of one layer of an item.
type layerDelta struct {
	*layertar.Patch
	base delta.Base
}

// takesPatches reports whether the node can get patches, in this load or a later one.
func (j *job) takesPatches() bool {
	return !j.loader.options.NoDelta && j.store.Capabilities().Patches && !j.needsBlobs
}

// findBases has the probes ask for the earlier layers of each item's repository.
func (j *job) findBases() {
	if !j.takesPatches() {
		return
	}
	for _, t := range j.targets {
		t.bases = j.loader.index.Bases(t.image.Name, t.variant.DiffIDs)
		for _, base := range t.bases {
			t.wanted.Bases = append(t.wanted.Bases, base.Chain())
		}
	}
}

// makePatches finds a patch for each missing layer that can have one. free releases the patches.
func (l *Loader) makePatches(ctx context.Context, jobs []*job) (free func()) {
	patchers := map[*image.Variant]*delta.Patcher{}
	for variant, targets := range pendingByVariant(jobs) {
		patcher := l.index.NewPatcher(variant, targets[0].content, missingLayers(targets))
		patchers[variant] = patcher
		for _, j := range jobs {
			for _, t := range j.pending() {
				if t.variant == variant {
					j.choosePatches(ctx, t, patcher)
				}
			}
		}
		patcher.Rest()
	}
	return func() {
		for _, patcher := range patchers {
			patcher.Close()
		}
	}
}

func (j *job) choosePatches(ctx context.Context, t *target, patcher *delta.Patcher) {
	t.deltas = map[int]layerDelta{}
	t.unfitBases = map[int]bool{}
	if j.loader.options.NoDelta || j.needsBlobs || t.wanted.Packed {
		return
	}
	for _, position := range t.action.layers {
		if t.content.Layers[position].Size < delta.SmallestBlob {
			continue
		}
		made, err := j.patchLayer(ctx, t, position, patcher)
		if err != nil {
			j.node.Detailf(ctx, "layer %d of %s goes whole: %s", position+1, t.image.Name.Short(), err)
			t.unfitBases[position] = delta.RulesOutBase(err)
			continue
		}
		t.deltas[position] = made
	}
}

func (j *job) patchLayer(ctx context.Context, t *target, position int, patcher *delta.Patcher) (layerDelta, error) {
	at := slices.IndexFunc(t.bases, func(base delta.Base) bool {
		return base.Position() == position && base.IsOn(j.before)
	})
	switch {
	case !j.store.Capabilities().Patches:
		return layerDelta{}, layertar.Doubt("patches need containerd with overlayfs or native, and no kind route")
	case j.patchFailed:
		return layerDelta{}, layertar.Doubt("a patch has failed on this node")
	case at < 0:
		return layerDelta{}, layertar.Doubt("the node has no earlier version of it that devload knows")
	}
	defer event.StartStep(ctx, j.node.Name, "compare")()
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	made, err := patcher.Patch(ctx, t.bases[at], watch)
	return layerDelta{Patch: made, base: t.bases[at]}, err
}

// storePatches returns the item's patches, bottom first. Each counts in its outcome once it has been sent.
func (t *target) storePatches(progress *meter) []store.Patch {
	var patches []store.Patch
	for _, position := range t.action.layers {
		made, isPatched := t.deltas[position]
		if !isPatched {
			continue
		}
		send := func(to io.Writer) error { return made.Copy(meteredWriter{to, &t.report, progress}) }
		next := store.Patch{
			Base:   made.base,
			Chain:  t.wanted.Chains[position],
			Blob:   ociarchive.Layer{Digest: made.Digest, Size: made.Size(), Copy: send},
			DiffID: made.DiffID,
		}
		if position > 0 {
			next.Below = t.wanted.Chains[position-1]
		}
		patches = append(patches, next)
	}
	return patches
}

// countPatches adds the item's patches to its outcome.
func (t *target) countPatches() {
	for _, made := range t.deltas {
		t.report.LayersPatched++
		t.report.FilesPatched += made.Files
		t.report.LayersPresent--
	}
}

// wasPatched reports whether the node has the layer at this position from a patch.
func (t *target) wasPatched(position int, node store.State) bool {
	_, has := node.Parents[t.wanted.Chains[position]]
	return has && !node.Parents.HasWhole(t.wanted.Chains[:position+1])
}
