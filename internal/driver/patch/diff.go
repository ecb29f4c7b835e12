package patch

import (
	"archive/tar"
	"errors"
	"strings"
	"unique"
)

// ErrNeedsLowerLayers means that the changes depend on what the layers below those compared hold.
var ErrNeedsLowerLayers = errors.New("the changes may uncover files of a lower layer")

// Changes turn one tree into another.
type Changes struct {
	Files  int // The entries that are written or removed, without the folders.
	Weight Weight
	list   []change // Parents come first.
}

type change struct {
	path  string
	entry *entry // Nil removes the path.
}

// Depth tells whether there are layers below those that are compared.
type Depth bool

// The depths of a comparison.
const (
	UpperLayers Depth = false // Both sides lie on the same lower layers, which are not given.
	AllLayers   Depth = true
)

// Diff returns the changes that turn the tree of one stack of layers into that of another. Both are bottom first.
func Diff(from, to []*Layer, depth Depth) (*Changes, error) {
	before, err := flatten(from)
	if err != nil {
		return nil, err
	}
	after, err := flatten(to)
	if err != nil {
		return nil, err
	}
	changes := &Changes{}
	if _, err := changes.addEntries(".", before.folder, after.folder, depth); err != nil {
		return nil, err
	}
	return changes, changes.finish()
}

// addEntries compares the entries of a folder. depth is AllLayers wherever no lower layer can show through.
// It reports whether the patch needs the folder.
func (c *Changes) addEntries(at string, before, after *folder, depth Depth) (isNeeded bool, _ error) {
	count := len(c.list)
	for old, wanted := range pairs(before.entries, after.entries) {
		if old == wanted {
			continue
		}
		if err := c.add(pathOfPair(at, old, wanted), old, wanted, depth); err != nil {
			return false, err
		}
		// overlayfs lists a whiteout as a broken file, unless a second layer has its folder.
		isNeeded = isNeeded || old.isWhiteout() && wanted == nil
	}
	return isNeeded || len(c.list) > count, nil
}

func (c *Changes) add(at string, old, wanted *entry, depth Depth) error {
	switch {
	case depth == UpperLayers && (wanted == nil || wanted.isWhiteout() && old == nil):
		return ErrNeedsLowerLayers
	case wanted.isFolder():
		return c.addFolder(at, old, wanted, depth)
	case wanted.exists() && !wanted.sameAs(old):
		c.list = append(c.list, change{at, wanted})
	case !wanted.exists() && old.exists():
		c.list = append(c.list, change{at, nil})
	}
	return nil
}

func (c *Changes) addFolder(at string, old, wanted *entry, depth Depth) error {
	// before is the folder as it will be once the patch has listed it.
	var before *folder
	switch {
	case old == nil:
		before = &folder{cover: transparent}
	case !old.isFolder():
		before = &folder{cover: replacing}
	case hasXattrsBeyond(old, wanted):
		return doubtf("the folder %q has other extended attributes than before", at)
	default:
		before = old.folder
	}
	if depth == UpperLayers && before.cover != wanted.folder.cover {
		return ErrNeedsLowerLayers
	}
	if before.cover != transparent {
		depth = AllLayers
	}
	position := len(c.list)
	c.list = append(c.list, change{at, wanted})
	isNeeded, err := c.addEntries(at, before, wanted.folder, depth)
	if !isNeeded && wanted.sameAs(old) {
		c.list = c.list[:position]
	}
	return err
}

// finish adds the changes up, and looks for those that a layer cannot make exactly.
func (c *Changes) finish() error {
	linksLeft := map[unique.Handle[attributes]]int{}
	for _, each := range c.list {
		c.Weight += entryWeight
		if !each.entry.isFolder() {
			c.Files++
		}
		if each.entry == nil {
			continue
		}
		described := each.entry.attributes.Value()
		if described.Type == tar.TypeChar || described.Type == tar.TypeBlock {
			return doubtf("%q is a device, which a node without root leaves out", each.path)
		}
		_, hasContentAlready := linksLeft[each.entry.attributes]
		if !hasContentAlready {
			c.Weight += Weight(each.entry.size)
		}
		if described.Links == "" {
			continue
		}
		if !hasContentAlready {
			linksLeft[each.entry.attributes] = strings.Count(described.Links, linkSeparator) + 1
		}
		linksLeft[each.entry.attributes]--
	}
	for _, each := range c.list {
		if each.entry != nil && linksLeft[each.entry.attributes] != 0 {
			return doubtf("%q has hard links that lie in other layers", each.path)
		}
	}
	return nil
}
