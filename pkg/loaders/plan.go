package loaders

import "github.com/devload/devload/internal/store"

// action is what one image needs on one node. The zero value is nothing.
type action struct {
	layers    []int // The positions of the layers to unpack.
	writeRef  bool
	writeName bool
}

func (a action) isNeeded() bool { return a.writeRef || a.writeName }

// plan decides, for images that are committed in this order, what each needs.
// A layer that an earlier image brings is not asked for again.
func plan(wanted []store.Wanted, state store.State) []action {
	var actions []action
	coming := store.Digests{}
	for _, image := range wanted {
		hasLayers := state.HasLayers(image)
		planned := action{
			writeRef:  !hasLayers || state.Names[image.Ref] != image.ID,
			writeName: state.Names[image.Name] != image.ID && image.Name != image.Ref,
		}
		needsAll := state.WholeImages && !hasLayers
		for position, chain := range image.Chains {
			isMissing := !state.Chains[chain] && !coming[chain]
			if needsAll || isMissing {
				planned.layers = append(planned.layers, position)
			}
			coming[chain] = true
		}
		actions = append(actions, planned)
	}
	return actions
}
