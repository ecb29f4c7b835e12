package loaders

import (
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/devload/devload/internal/driver/noderuntime"
)

// want is an image as one node should end up holding it.
type want struct {
	name, ref string
	id        digest.Digest
	chains    []digest.Digest // One for each layer, bottom first. A layer that stays packed is its own.
}

// chainIDs name each layer together with all those below it, as a node's snapshots do.
func chainIDs(diffIDs []digest.Digest) []digest.Digest {
	return identity.ChainIDs(slices.Clone(diffIDs))
}

// action is what one image needs on one node. The zero value is nothing.
type action struct {
	layers    []int // The positions of the layers to unpack.
	writeRef  bool
	writeName bool
}

func (a action) needed() bool { return a.writeRef || a.writeName }

// plan decides, for images that are imported in this order, what each needs.
// A layer that an earlier image brings is not asked for again.
func plan(wants []want, has noderuntime.Holdings) []action {
	actions := make([]action, len(wants))
	coming := noderuntime.Digests{}
	for i, w := range wants {
		a := &actions[i]
		a.writeRef = !w.unpackedIn(has) || has.Names[w.ref] != w.id
		a.writeName = has.Names[w.name] != w.id && w.name != w.ref
		for position, chain := range w.chains {
			if has.WholeImages && !w.unpackedIn(has) || !has.Chains[chain] && !coming[chain] {
				a.layers = append(a.layers, position)
			}
			coming[chain] = true
		}
	}
	return actions
}

func (w want) unpackedIn(has noderuntime.Holdings) bool {
	return !slices.ContainsFunc(w.chains, func(chain digest.Digest) bool { return !has.Chains[chain] })
}

// runsFrom is the test for loaded and present. CRI alone would not do: it also lists broken images.
func (w want) runsFrom(has noderuntime.Holdings) bool {
	return has.Names[w.name] == w.id && has.Names[w.ref] == w.id && w.unpackedIn(has)
}
