package loaders

import (
	"fmt"
	"maps"
	"testing"

	"github.com/opencontainers/go-digest"
	"pgregory.net/rapid"

	"github.com/devload/devload/internal/store"
)

// Few distinct layers make images share, repeat and reorder them.
var someLayers = rapid.SliceOfN(rapid.SampledFrom([]digest.Digest{
	digest.FromString("a"), digest.FromString("b"), digest.FromString("c"),
}), 0, 4)

func drawCase(t *rapid.T) (wants []store.Wanted, has store.State) {
	has = store.NewState()
	for _, layers := range rapid.SliceOfN(someLayers, 0, 4).Draw(t, "unpacked") {
		for _, chain := range store.ChainIDs(layers) {
			has.Chains[chain] = true
		}
	}
	for i, layers := range rapid.SliceOfN(someLayers, 1, 4).Draw(t, "images") {
		w := store.Wanted{
			Name:   fmt.Sprint("name", i),
			Ref:    fmt.Sprint("ref", i),
			ID:     digest.FromString(fmt.Sprint(layers)),
			Chains: store.ChainIDs(layers),
		}
		for _, name := range []string{w.Name, w.Ref} {
			has.Names[name] = rapid.SampledFrom([]digest.Digest{"", "other", w.ID}).Draw(t, name)
		}
		wants = append(wants, w)
	}
	return wants, has
}

func TestPlanIsEnoughAndNoMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wants, before := drawCase(t)
		after := store.State{Names: maps.Clone(before.Names), Chains: maps.Clone(before.Chains)}
		for i, planned := range plan(wants, before) {
			w := wants[i]
			if planned.isNeeded() == before.CanRun(w) || len(planned.layers) > 0 && !planned.writeRef {
				t.Fatalf("image %d gets %+v", i, planned)
			}
			carryOut(t, w, planned, after)
		}
		for i, again := range plan(wants, after) {
			if !after.CanRun(wants[i]) || again.isNeeded() {
				t.Fatalf("image %d is not there after its plan: %+v", i, again)
			}
		}
	})
}

func TestPlanForWholeImagesIsAllOrNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wants, has := drawCase(t)
		has.WholeImages = true
		for i, planned := range plan(wants, has) {
			due := len(wants[i].Chains)
			if has.HasLayers(wants[i]) {
				due = 0
			}
			if len(planned.layers) != due {
				t.Fatalf("image %d gets %d layers, want %d", i, len(planned.layers), due)
			}
		}
	})
}

func carryOut(t *rapid.T, w store.Wanted, planned action, after store.State) {
	for _, position := range planned.layers {
		if after.Chains[w.Chains[position]] || position > 0 && !after.Chains[w.Chains[position-1]] {
			t.Fatalf("layer %d of %s is needless, or comes before its parent", position, w.Name)
		}
		after.Chains[w.Chains[position]] = true
	}
	for name, written := range map[string]bool{w.Ref: planned.writeRef, w.Name: planned.writeName} {
		if written {
			after.Names[name] = w.ID
		}
	}
}
