package transfer

import (
	"context"
	"io"
	"slices"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/delta"
)

// layerPatch takes the place of one layer of an item.
type layerPatch struct {
	*layertar.Patch
	base delta.Base
}

// takesPatches reports whether the node can get patches, in this load or a later one.
func (j *job) takesPatches() bool {
	return j.options.Delta && j.store.Capabilities().Patches && !j.needsBlobs
}

// findBases has the probes ask for the earlier layers of each item's repository.
func (j *job) findBases(index *delta.Index) {
	if !j.takesPatches() {
		return
	}
	for _, it := range j.items {
		it.bases = index.Bases(it.Image.Name, it.Variant.DiffIDs)
		for _, base := range it.bases {
			it.wanted.Bases = append(it.wanted.Bases, base.Chain())
		}
	}
}

// makePatches finds a patch for each missing layer that can have one. free releases the patches.
func (s *Sender) makePatches(ctx context.Context, jobs []*job) (free func()) {
	patchers := map[*image.Variant]*delta.Patcher{}
	for variant, items := range pendingByVariant(jobs) {
		patcher := s.index.NewPatcher(variant, items[0].content, missingLayers(items))
		patchers[variant] = patcher
		for _, j := range jobs {
			for _, it := range j.pending() {
				if it.Variant == variant {
					j.choosePatches(ctx, it, patcher)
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

func (j *job) choosePatches(ctx context.Context, it *item, patcher *delta.Patcher) {
	it.patches = map[int]layerPatch{}
	it.unfitBases = map[int]bool{}
	if !j.options.Delta || j.needsBlobs || it.wanted.Packed {
		return
	}
	for _, position := range it.action.layers {
		if it.content.Layers[position].Size < delta.SmallestBlob {
			continue
		}
		made, err := j.patchLayer(ctx, it, position, patcher)
		if err != nil {
			j.node.Detailf(ctx, "layer %d of %s goes whole: %s", position+1, it.Image.Name.Short(), err)
			it.unfitBases[position] = delta.RulesOutBase(err)
			continue
		}
		it.patches[position] = made
	}
}

func (j *job) patchLayer(ctx context.Context, it *item, position int, patcher *delta.Patcher) (layerPatch, error) {
	at := slices.IndexFunc(it.bases, func(base delta.Base) bool {
		return base.Position() == position && base.IsOn(j.before)
	})
	switch {
	case !j.store.Capabilities().Patches:
		return layerPatch{}, layertar.Doubt("patches need containerd with overlayfs or native, and no kind route")
	case j.patchFailed:
		return layerPatch{}, layertar.Doubt("a patch has failed on this node")
	case at < 0:
		return layerPatch{}, layertar.Doubt("the node has no earlier version of it that devload knows")
	}
	defer event.StartStep(ctx, j.node.Name, "compare")()
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	made, err := patcher.Patch(ctx, it.bases[at], watch)
	return layerPatch{Patch: made, base: it.bases[at]}, err
}

// storePatches returns the item's patches, bottom first. Each counts in its outcome once it has been sent.
func (it *item) storePatches(progress *meter) []store.Patch {
	var patches []store.Patch
	for _, position := range it.action.layers {
		made, isPatched := it.patches[position]
		if !isPatched {
			continue
		}
		send := func(to io.Writer) error { return made.Copy(meteredWriter{to, &it.Outcome, progress}) }
		next := store.Patch{
			Base:   made.base,
			Chain:  it.wanted.Chains[position],
			Blob:   ociarchive.Layer{Digest: made.Digest, Size: made.Size(), Copy: send},
			DiffID: made.DiffID,
		}
		if position > 0 {
			next.Below = it.wanted.Chains[position-1]
		}
		patches = append(patches, next)
	}
	return patches
}

// countPatches adds the item's patches to its outcome.
func (it *item) countPatches() {
	for _, made := range it.patches {
		it.Outcome.LayersPatched++
		it.Outcome.FilesPatched += made.Files
		it.Outcome.LayersPresent--
	}
}

// wasPatched reports whether the node has the layer at this position from a patch.
func (it *item) wasPatched(position int, node store.State) bool {
	_, has := node.Parents[it.wanted.Chains[position]]
	return has && !node.Parents.HasWhole(it.wanted.Chains[:position+1])
}
