package layertar

import (
	"cmp"
	"path"
)

// flatten returns the root of what layers give together, bottom first.
// Whiteouts stay, since they apply to still lower layers.
func flatten(layers []*Layer) (root *entry, err error) {
	root = layers[0].root
	for _, layer := range layers[1:] {
		root, err = merge(root, layer.root, ".")
		if err != nil {
			return nil, err
		}
	}
	return root, nil
}

// merge returns what shows at a path for which two layers have these entries. Either may be nil.
func merge(lower, upper *entry, at string) (*entry, error) {
	if upper == nil {
		return lower, nil
	}
	if lower == nil || !upper.isFolder() {
		return upper, nil
	}
	merged := *upper
	merged.folder = &folder{entries: upper.folder.entries, cover: replacing}
	if !lower.isFolder() {
		return &merged, nil
	}
	// overlayfs shows only the upper folder's extended attributes, but other snapshotters show both folders'.
	if hasXattrsBeyond(lower, upper) {
		return nil, refusef("the layers give the folder %q different extended attributes", at)
	}
	merged.folder.cover = max(lower.folder.cover, upper.folder.cover)
	if upper.folder.cover != transparent {
		return &merged, nil
	}
	merged.folder.entries = nil
	for below, above := range pairs(lower.folder.entries, upper.folder.entries) {
		child, err := merge(below, above, pathOfPair(at, below, above))
		if err != nil {
			return nil, err
		}
		merged.folder.entries = append(merged.folder.entries, child)
	}
	return &merged, nil
}

// hasXattrsBeyond reports whether a folder may have extended attributes that a later entry for it would not replace.
func hasXattrsBeyond(existing, later *entry) bool {
	xattrs := existing.attributes.Value().Xattrs
	return xattrs != "" && xattrs != later.attributes.Value().Xattrs
}

func nameOfPair(one, other *entry) string { return cmp.Or(one, other).name }

func pathOfPair(parent string, one, other *entry) string {
	return path.Join(parent, nameOfPair(one, other))
}
