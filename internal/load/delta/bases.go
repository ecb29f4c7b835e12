package delta

import (
	"encoding/json"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/devload/devload/internal/driver/store"
)

// Base is a layer that a node got whole, and that a patch can therefore be applied to.
// It has the diff IDs of that layer and of all below it, bottom first.
type Base []digest.Digest

// Position is the layer's place in its image.
func (b Base) Position() int { return len(b) - 1 }

// Chain is the name of the layer's snapshot.
func (b Base) Chain() digest.Digest { return identity.ChainID(b) }

// IsOn reports whether a node has the snapshot, and has not got it by a patch. Patches would otherwise pile up.
func (b Base) IsOn(node store.State) bool { return node.Parents.HasWhole(store.ChainIDs(b)) }

// basesPerPosition allows for several platforms, clusters and branches.
const basesPerPosition = 6

// storedBases is a repository's file in the index.
type storedBases struct {
	Version int    `json:"version"`
	Bases   []Base `json:"bases"`
}

const basesVersion = 1

func basesName(repository string) string { return digest.FromString(repository).Encoded() + ".json" }

// Bases returns the layers of a repository that were last sent whole, newest first.
// A wrong one does no harm, since it is used only if the node has its snapshot and the index has its very list.
func (*Index) Bases(repository string) []Base {
	var stored storedBases
	data, err := os.ReadFile(find(basesName(repository)))
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil || stored.Version != basesVersion {
		return nil
	}
	isInvalid := func(diffID digest.Digest) bool { return diffID.Validate() != nil }
	return slices.DeleteFunc(stored.Bases, func(base Base) bool {
		return len(base) == 0 || slices.ContainsFunc(base, isInvalid)
	})
}

// Remember makes these the repository's newest bases.
func (x *Index) Remember(repository string, bases []Base) error {
	x.updating.Lock()
	defer x.updating.Unlock()
	earlier := x.Bases(repository)
	var kept []Base
	atPosition := map[int]int{}
	for _, base := range slices.Concat(bases, earlier) {
		isKept := slices.ContainsFunc(kept, func(other Base) bool { return slices.Equal(base, other) })
		if !isKept && atPosition[base.Position()] < basesPerPosition {
			atPosition[base.Position()]++
			kept = append(kept, base)
		}
	}
	slices.SortStableFunc(kept, func(a, b Base) int { return a.Position() - b.Position() })
	if slices.EqualFunc(kept, earlier, slices.Equal) {
		return nil
	}
	data, err := json.Marshal(storedBases{Version: basesVersion, Bases: kept})
	if err != nil {
		return err
	}
	return x.write(basesName(repository), data)
}
