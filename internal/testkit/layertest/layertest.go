// Package layertest draws random pairs of images whose layers have every trait that a delta must keep,
// and describes unpacked trees so that they can be compared.
package layertest

import (
	"math/rand/v2"
)

// Pair is two builds of one image. Each has the tars of its layers, bottom first, and both have as many.
type Pair struct {
	Before, After [][]byte
	// Later are layers that lack the entries for their folders. Any one of them may be put on top of either build.
	Later [][]byte
}

// Options adapt the layers to where they are unpacked.
type Options struct {
	// Privileged allows what only root can unpack or read: devices, file capabilities and closed modes.
	Privileged bool
	// Ballast is the content of a file that each layer gets and that never changes, so that deltas pay.
	Ballast []byte
}

const (
	mostLayers = 4
	mostEdits  = 4
)

// Draw returns the same pair for the same seed and options. At least one of its layers has been edited.
func Draw(seed uint64, options Options) Pair {
	d := &drawer{Rand: rand.New(rand.NewPCG(seed, seed)), Options: options}
	d.onlyAdds = !d.oneIn(4)
	count := 1 + d.IntN(mostLayers)
	surelyEdited := d.IntN(count)
	var pair Pair
	for position := range count {
		root := d.folder(0)
		style := d.style()
		pair.Before = append(pair.Before, d.pack(root, style))
		if position == surelyEdited || d.oneIn(4) {
			for range 1 + d.IntN(mostEdits) {
				d.edit(root, "", 0)
			}
		}
		pair.After = append(pair.After, d.pack(root, style))
	}
	pair.Later = d.laterLayers()
	return pair
}

type drawer struct {
	*rand.Rand
	Options
	// onlyAdds keeps the edits to what a delta can hold.
	onlyAdds bool
	edited   []string // The paths.
}

func (d *drawer) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[Choice any](d *drawer, choices ...Choice) Choice { return choices[d.IntN(len(choices))] }
