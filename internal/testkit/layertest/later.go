package layertest

import (
	"archive/tar"
	"bytes"
	"path"
	"slices"
	"time"
)

// laterLayers draws one layer for each edited path, and some for random paths. Each has a single file somewhere below
// its path, and no entry for any folder. It has only one, since a path that fails would hide what the others do.
func (d *drawer) laterLayers() [][]byte {
	const randomPaths = 6
	folders := slices.Concat(d.edited, d.edited, make([]string, randomPaths))
	var layers [][]byte
	for i, folder := range folders {
		if i >= len(d.edited) {
			for range 1 + d.IntN(deepest) {
				folder = path.Join(folder, pick(d, names...))
			}
		}
		var packed bytes.Buffer
		p := &packer{Writer: tar.NewWriter(&packed)}
		p.write(tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, ModTime: time.Unix(1, 0)}, folder+"/seed", "")
		must(p.Close())
		layers = append(layers, packed.Bytes())
	}
	return layers
}
