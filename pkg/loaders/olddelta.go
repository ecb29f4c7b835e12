package loaders

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/image"
)

// explainOldDelta adds the cause and the remedy to one failure of an unpack.
//
// The deltas of an earlier release could remove files, which left whiteouts in a snapshot that the layer itself
// does not have. containerd fails on such a whiteout when it looks up a folder for which a later layer has no entry.
func (j *job) explainOldDelta(ctx context.Context, failure error) error {
	if !strings.Contains(failure.Error(), "not a directory") {
		return failure
	}
	var fromDeltas []digest.Digest
	for _, t := range j.pending() {
		for position := range t.variant.DiffIDs {
			if t.cameAsDelta(position, j.before) {
				fromDeltas = append(fromDeltas, t.wanted.Chains[position])
			}
		}
	}
	if len(fromDeltas) == 0 {
		return failure
	}
	holders := j.imagesOn(ctx, fromDeltas)
	if len(holders) == 0 {
		holders = []string{"IMAGE"}
	}
	return fmt.Errorf("%w; a lower layer came to this node as a delta that removed files, as an earlier devload made "+
		"them; delete the pods that use that layer, run `crictl rmi %s` on the node, and load again",
		failure, strings.Join(holders, " "))
}

// imagesOn returns one name for each image that rests on any of the snapshots. If the node fails, it returns fewer.
func (j *job) imagesOn(ctx context.Context, snapshots []digest.Digest) []string {
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	records, _ := j.store.List(ctx)
	// Each round takes every image that is left one snapshot down.
	reached := map[string]digest.Digest{}
	seen := store.Digests{}
	for _, record := range records {
		if image.Name(record.Name).Tag() != "" && !strings.HasPrefix(record.Name, "sha256:") && !seen[record.ID] {
			seen[record.ID] = true
			reached[record.Name] = record.Snapshot
		}
	}
	var holders []string
	for len(reached) > 0 {
		var asked store.Wanted
		for name, snapshot := range reached {
			if slices.Contains(snapshots, snapshot) {
				holders = append(holders, name)
			}
			if snapshot == "" || slices.Contains(snapshots, snapshot) {
				delete(reached, name)
				continue
			}
			asked.Bases = append(asked.Bases, snapshot)
		}
		state, _ := j.store.Probe(ctx, []store.Wanted{asked})
		for name, snapshot := range reached {
			reached[name] = state.Parents[snapshot]
		}
	}
	slices.Sort(holders)
	return holders
}
