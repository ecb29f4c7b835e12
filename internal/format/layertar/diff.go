package layertar

import (
	"archive/tar"
	"strings"
	"unique"
)

// Changes turn one tree into another by adding and changing entries. They never remove one.
type Changes struct {
	Files  int // The entries that are written, without the folders.
	Weight Weight
	list   []change // Parents come first.
}

type change struct {
	path  string
	entry *entry
}

// Diff returns the changes that turn one stack of layers' tree into another stack's tree. The stacks are equally
// high, bottom first, and lie on the same lower layers, which are not given.
//
// A removal gives a Refusal. The removed file would stay on the node, in the snapshot below the delta, and the delta
// would need a whiteout, which can keep containerd from unpacking a later layer.
func Diff(from, to []*Layer) (*Changes, error) {
	if len(from) > 1 {
		// A removal counts even if another of these layers hides it.
		for i := range from {
			if _, err := diffTrees(from[i].root, to[i].root); err != nil {
				return nil, err
			}
		}
	}
	before, err := flatten(from)
	if err != nil {
		return nil, err
	}
	after, err := flatten(to)
	if err != nil {
		return nil, err
	}
	changes, err := diffTrees(before, after)
	if err != nil {
		return nil, err
	}
	if err := changes.finish(); err != nil {
		return nil, err
	}
	return changes, checkImpliedFolders(from, to, changes)
}

func diffTrees(before, after *entry) (*Changes, error) {
	changes := &Changes{}
	return changes, changes.addEntries(".", before.folder, after.folder)
}

// addEntries compares the entries of a folder.
func (c *Changes) addEntries(at string, before, after *folder) error {
	for old, wanted := range pairs(before.entries, after.entries) {
		if old == wanted {
			continue
		}
		if err := c.add(pathOfPair(at, old, wanted), old, wanted); err != nil {
			return err
		}
	}
	return nil
}

func (c *Changes) add(at string, old, wanted *entry) error {
	switch {
	case old.isWhiteout() && !wanted.isWhiteout():
		return refusef("it no longer removes %q", at)
	case wanted == nil || wanted.isWhiteout() && !old.isWhiteout():
		return refusef("%q has been removed", at)
	case old != nil && old.fileType() != wanted.fileType():
		return refusef("%q has been replaced by another type of file", at)
	case wanted.isFolder():
		return c.addFolder(at, old, wanted)
	case !wanted.sameAs(old):
		c.list = append(c.list, change{at, wanted})
	}
	return nil
}

func (c *Changes) addFolder(at string, old, wanted *entry) error {
	before := &folder{}
	if old != nil {
		if hasXattrsBeyond(old, wanted) {
			return refusef("the folder %q has other extended attributes than before", at)
		}
		before = old.folder
	}
	if before.cover != wanted.folder.cover {
		return refusef("the folder %q replaces that of a lower layer in only one of the builds", at)
	}
	position := len(c.list)
	c.list = append(c.list, change{at, wanted})
	err := c.addEntries(at, before, wanted.folder)
	if len(c.list) == position+1 && wanted.sameAs(old) {
		c.list = c.list[:position]
	}
	return err
}

// finish adds the changes up, and refuses any change that a layer cannot make exactly.
func (c *Changes) finish() error {
	linksLeft := map[unique.Handle[attributes]]int{}
	for _, each := range c.list {
		c.Weight += entryWeight
		if !each.entry.isFolder() {
			c.Files++
		}
		described := each.entry.attributes.Value()
		if described.Type == tar.TypeChar || described.Type == tar.TypeBlock {
			return refusef("%q is a device, which a node without root leaves out", each.path)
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
		if linksLeft[each.entry.attributes] != 0 {
			return refusef("%q has hard links that lie in other layers", each.path)
		}
	}
	return nil
}
