package delta

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/image"
)

// Base is a layer that a node got whole, and that a delta can therefore be applied to.
// It has the diff IDs of that layer and of all below it, bottom first.
type Base []digest.Digest

// Position is the layer's place in its image.
func (b Base) Position() int { return len(b) - 1 }

// Chain is the name of the layer's snapshot.
func (b Base) Chain() digest.Digest { return identity.ChainID(b) }

// sharedWith counts the layers below this one that an image has too, from the bottom up.
func (b Base) sharedWith(diffIDs []digest.Digest) int {
	shared := 0
	for shared < min(b.Position(), len(diffIDs)) && b[shared] == diffIDs[shared] {
		shared++
	}
	return shared
}

// IsOn reports whether a node has the snapshot, and has not got it by a delta. Deltas would otherwise pile up.
func (b Base) IsOn(node store.State) bool { return node.Parents.HasWhole(store.ChainIDs(b)) }

// These limits allow for several tags, platforms, clusters and branches. A node is asked only for the likeliest.
const (
	keptPerPosition  = 32
	askedPerPosition = 6
)

// storedBases is a repository's file in the index.
type storedBases struct {
	Version int          `json:"version"`
	Bases   []storedBase `json:"bases"` // The bases of each position are newest first.
}

type storedBase struct {
	Name   image.Name `json:"name"` // The image that had the layer last.
	Layers Base       `json:"layers"`
}

const basesVersion = 1

func basesName(name image.Name) string {
	return digest.FromString(name.Repository()).Encoded() + ".json"
}

func readBases(name image.Name) []storedBase {
	var stored storedBases
	data, err := os.ReadFile(find(basesName(name)))
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil || stored.Version != basesVersion {
		return nil
	}
	isInvalid := func(diffID digest.Digest) bool { return diffID.Validate() != nil }
	return slices.DeleteFunc(stored.Bases, func(base storedBase) bool {
		return len(base.Layers) == 0 || slices.ContainsFunc(base.Layers, isInvalid)
	})
}

// Bases returns the layers of an image's repository that were last sent whole, the likeliest to suit it first.
// A wrong base does no harm, since it is used only if the node has its snapshot and the index has its list of files.
func (*Index) Bases(name image.Name, diffIDs []digest.Digest) []Base {
	// Two tags of one repository may be different programs.
	likeness := func(base storedBase) int {
		if base.Name == name {
			return len(diffIDs) + base.Layers.sharedWith(diffIDs)
		}
		return base.Layers.sharedWith(diffIDs)
	}
	stored := readBases(name)
	slices.SortStableFunc(stored, func(a, b storedBase) int { return likeness(b) - likeness(a) })
	var bases []Base
	for _, base := range firstOfEachPosition(stored, askedPerPosition) {
		bases = append(bases, base.Layers)
	}
	return bases
}

// firstOfEachPosition keeps at most this many bases of each position, and drops repeats.
func firstOfEachPosition(bases []storedBase, most int) []storedBase {
	var kept []storedBase
	atPosition := map[int]int{}
	for _, base := range bases {
		isSame := func(other storedBase) bool { return slices.Equal(base.Layers, other.Layers) }
		if !slices.ContainsFunc(kept, isSame) && atPosition[base.Layers.Position()] < most {
			atPosition[base.Layers.Position()]++
			kept = append(kept, base)
		}
	}
	return kept
}

// Remember makes these the newest bases of an image's repository.
func (x *Index) Remember(name image.Name, bases []Base) error {
	x.updating.Lock()
	defer x.updating.Unlock()
	var newest []storedBase
	for _, base := range bases {
		newest = append(newest, storedBase{Name: name, Layers: base})
	}
	earlier := readBases(name)
	kept := firstOfEachPosition(slices.Concat(newest, earlier), keptPerPosition)
	slices.SortStableFunc(kept, func(a, b storedBase) int { return a.Layers.Position() - b.Layers.Position() })
	if reflect.DeepEqual(kept, earlier) {
		touch(find(basesName(name)))
		return nil
	}
	data, err := json.Marshal(storedBases{Version: basesVersion, Bases: kept})
	if err != nil {
		return err
	}
	return x.write(basesName(name), data)
}
