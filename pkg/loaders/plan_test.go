package loaders

import (
	"fmt"
	"maps"
	"testing"

	"github.com/opencontainers/go-digest"
	"pgregory.net/rapid"

	"github.com/devload/devload/internal/driver/noderuntime"
)

// Few distinct layers make images share, repeat and reorder them.
var someLayers = rapid.SliceOfN(rapid.SampledFrom([]digest.Digest{digest.FromString("a"), digest.FromString("b"), digest.FromString("c")}), 0, 4)

func drawCase(t *rapid.T) (wants []want, has noderuntime.Holdings) {
	has = noderuntime.Holdings{Names: map[string]digest.Digest{}, Chains: noderuntime.Digests{}}
	for _, layers := range rapid.SliceOfN(someLayers, 0, 4).Draw(t, "unpacked") {
		for _, chain := range chainIDs(layers) {
			has.Chains[chain] = true
		}
	}
	for i, layers := range rapid.SliceOfN(someLayers, 1, 4).Draw(t, "images") {
		w := want{name: fmt.Sprint("name", i), ref: fmt.Sprint("ref", i), id: digest.FromString(fmt.Sprint(layers)), chains: chainIDs(layers)}
		for _, name := range []string{w.name, w.ref} {
			has.Names[name] = rapid.SampledFrom([]digest.Digest{"", "other", w.id}).Draw(t, name)
		}
		wants = append(wants, w)
	}
	return wants, has
}

func TestPlanIsEnoughAndNoMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wants, before := drawCase(t)
		after := noderuntime.Holdings{Names: maps.Clone(before.Names), Chains: maps.Clone(before.Chains)}
		for i, planned := range plan(wants, before) {
			w := wants[i]
			if planned.needed() == w.runsFrom(before) || len(planned.layers) > 0 && !planned.writeRef {
				t.Fatalf("image %d gets %+v", i, planned)
			}
			carryOut(t, w, planned, after)
		}
		for i, again := range plan(wants, after) {
			if !wants[i].runsFrom(after) || again.needed() {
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
			due := len(wants[i].chains)
			if wants[i].unpackedIn(has) {
				due = 0
			}
			if len(planned.layers) != due {
				t.Fatalf("image %d gets %d layers, want %d", i, len(planned.layers), due)
			}
		}
	})
}

func carryOut(t *rapid.T, w want, planned action, after noderuntime.Holdings) {
	for _, position := range planned.layers {
		if after.Chains[w.chains[position]] || position > 0 && !after.Chains[w.chains[position-1]] {
			t.Fatalf("layer %d of %s is needless, or comes before its parent", position, w.name)
		}
		after.Chains[w.chains[position]] = true
	}
	for name, written := range map[string]bool{w.ref: planned.writeRef, w.name: planned.writeName} {
		if written {
			after.Names[name] = w.id
		}
	}
}
