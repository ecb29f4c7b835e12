package loaders

import (
	"errors"
	"slices"

	"github.com/devload/devload/pkg/loaders/internal/copier"
	"github.com/devload/devload/pkg/loaders/internal/delta"
)

// This file chooses how each missing layer reaches a node. The ways are, from the cheapest:
//
//  1. A delta, which writes only the changed files. Package delta finds whether there is one that pays.
//  2. A copy from the engine, which writes each file, but neither inflates nor hashes it.
//  3. A copy from the lead, which is the one node of the host that has had to unpack the layer.
//  4. Sending the layer.
//
// A copy has a fixed cost, so small layers are sent. But once an image has a helper, that copies its small layers too.

// Costs are counted in the packed bytes that one node could take and unpack in the same time.
const (
	// helperCost is that of starting a helper container.
	helperCost = 24 << 20
	// ctrCostPerLayer is that of the three starts of ctr that make a snapshot for a copy.
	ctrCostPerLayer = 2 << 20
)

// whyNoCopies returns why the node cannot take copies, or nil.
func (j *job) whyNoCopies() error {
	switch {
	case j.loader.options.NoCopy:
		return errors.New("--copy=false is set")
	case j.copyFailed:
		return errors.New("a copy has failed on this node")
	case j.needsBlobs:
		return errors.New("the node needs the blobs")
	case !j.store.Capabilities().Copies:
		return errors.New("copies need containerd with overlayfs")
	}
	_, err := j.conn.Container()
	if err != nil {
		return err
	}
	return copier.CanRun()
}

// saving is the cost that copies of these layers would spare the target's node. It may be negative.
func (t *target) saving(positions []int, sizeOf func(position int) int64) (saved int64) {
	for _, position := range positions {
		saved += sizeOf(position)
		if t.job.store.Capabilities().RunsPrograms {
			saved -= ctrCostPerLayer
		}
	}
	return saved
}

// wholeLayers returns the positions below the limit of the missing layers that have no delta.
func (t *target) wholeLayers(limit int) []int {
	return slices.DeleteFunc(slices.Clone(t.action.layers), func(position int) bool {
		_, hasDelta := t.deltas[position]
		return hasDelta || position >= limit || t.wanted.Packed
	})
}

// copiesPay reports whether it pays to start a helper for the targets' whole layers. They must have been fetched.
func copiesPay(targets []*target) bool {
	var saved int64
	for _, t := range targets {
		sizeOf := func(position int) int64 { return t.content.Layers[position].Size }
		saved += t.saving(t.wholeLayers(len(t.content.Layers)), sizeOf)
	}
	return saved >= helperCost
}

// copiesPayUnfetched is copiesPay for an image in the classic store, where the fetch itself is most of the cost.
// Only the sum of the missing layers' unpacked sizes is known then.
func copiesPayUnfetched(targets []*target, unpackedSize int64) bool {
	var saved int64
	for _, t := range targets {
		saved += unpackedSize/delta.UsualCompression + t.saving(t.action.layers, func(int) int64 { return 0 })
	}
	return saved >= helperCost
}

// mayGetDelta reports whether the node has a base for any missing layer.
func (t *target) mayGetDelta() bool {
	return slices.ContainsFunc(t.bases, func(base delta.Base) bool {
		return slices.Contains(t.action.layers, base.Position()) && base.IsOn(t.job.before)
	})
}

// mayLend reports whether each of the target's snapshots will hold just its own layer, as a delta's does not.
func (t *target) mayLend() bool {
	for position := range t.variant.DiffIDs {
		if t.cameAsDelta(position, t.job.before) {
			return false
		}
	}
	return len(t.deltas) == 0 && !t.wanted.Packed
}
