package layertar

import (
	"archive/tar"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"unique"
)

// maxListSize bounds the memory of one list. It is enough for about half a million files.
const (
	maxListSize = 64 << 20
	entrySize   = 100 // An entry's memory, without its strings.
)

// List reads a layer, and checks it against its diff ID.
func List(blob Blob) (*Layer, error) {
	return list(blob, nil, &contentReader{}, aheadInList)
}

// Compare is List for a layer that has changed since the earlier one. It puts the content of the changed files in
// the stash, and gives up with a Refusal once the stashed files weigh more than the limit.
func Compare(blob Blob, earlier *Layer, stash *Stash, limit Weight) (*Layer, error) {
	content := &contentReader{stash: stash, limit: limit, oldestChange: math.MaxInt64}
	return list(blob, earlier.root, content, aheadInComparison)
}

// lister builds the list of one layer.
type lister struct {
	content *contentReader
	folders map[string]openFolder // By path.
	// links has the paths of each file with hard links, by its first path. firstPaths maps a link to that first path.
	links      map[string][]string
	firstPaths map[string]string

	totals   Totals
	listSize int
}

// openFolder is a folder of the layer, and the same one in the earlier layer, if that has it.
type openFolder struct {
	*folder
	earlier *entry
}

func list(blob Blob, earlier *entry, content *contentReader, buffersAhead int) (*Layer, error) {
	root := newRoot()
	l := &lister{
		content:    content,
		folders:    map[string]openFolder{".": {root.folder, earlier}},
		links:      map[string][]string{},
		firstPaths: map[string]string{},
		totals:     Totals{PackedSize: blob.Size},
	}
	err := readLayer(blob, buffersAhead, func(header *tar.Header, content io.Reader) error {
		err := l.add(header, content)
		if err == nil && l.listSize > maxListSize {
			return Refusal("it has too many files to list")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	l.markLinks()
	return &Layer{DiffID: blob.DiffID, Totals: l.totals, root: root}, nil
}

func (l *lister) add(header *tar.Header, content io.Reader) error {
	at := pathIn(header.Name)
	if at == "." {
		return nil // containerd ignores the root's own entry.
	}
	// For a folder that is only implied, snapshotters differ in whether they follow a lower layer's link.
	parent, isListed := l.folders[path.Dir(at)]
	name := path.Base(at)
	switch {
	case !isListed || name == "..":
		return refusef("%q comes without its folder", at)
	case name == opaqueMark:
		return markOpaque(parent.folder, at)
	case strings.HasPrefix(name, WhiteoutPrefix):
		whiteout, err := whiteoutOf(at)
		if err != nil {
			return err
		}
		return l.insert(parent.folder, whiteout, at)
	}
	added, err := entryOf(header, at)
	if err != nil {
		return err
	}
	earlier := parent.earlier.child(name)
	switch header.Typeflag {
	case tar.TypeDir:
		return l.addFolder(parent.folder, added, earlier, at)
	case tar.TypeLink:
		err = l.link(added, at, pathIn(header.Linkname))
	case tar.TypeReg:
		added.sum, err = l.content.read(content, added, earlier)
	}
	if err != nil {
		return err
	}
	if added.sameAs(earlier) {
		added = earlier // Sharing it halves the memory of a comparison.
	}
	return l.insert(parent.folder, added, at)
}

func markOpaque(marked *folder, at string) error {
	// Elsewhere, snapshotters differ in what the mark hides.
	if at == opaqueMark || len(marked.entries) > 0 {
		return refusef("%q is an opaque mark in an unusual place", at)
	}
	marked.cover = opaque
	return nil
}

func (l *lister) addFolder(parent *folder, added, earlier *entry, at string) error {
	position, isRepeated := parent.search(added.name)
	if isRepeated && added.sameAs(parent.entries[position]) {
		return nil
	}
	l.folders[at] = openFolder{added.folder, earlier}
	l.listSize += len(at)
	return l.insert(parent, added, at)
}

func (l *lister) insert(parent *folder, added *entry, at string) error {
	position, isRepeated := parent.search(added.name)
	if isRepeated {
		return refusef("%q comes twice", at)
	}
	parent.entries = slices.Insert(parent.entries, position, added)
	described := added.attributes.Value()
	l.listSize += entrySize + len(added.name) + len(described.Target) + len(described.Xattrs)
	l.totals.Weight += weightOf(added.size)
	if !added.isFolder() {
		l.totals.Files++
	}
	return nil
}

// slot returns where the entry of a path is kept, or nil.
func (l *lister) slot(at string) **entry {
	parent, isListed := l.folders[path.Dir(at)]
	if !isListed {
		return nil
	}
	position, found := parent.search(path.Base(at))
	if !found {
		return nil
	}
	return &parent.entries[position]
}

// link gives a hard link the content of its target.
func (l *lister) link(added *entry, at, targetPath string) error {
	slot := l.slot(targetPath)
	if slot == nil {
		return refusef("%q is a hard link to a file outside the layer", at)
	}
	target := *slot
	added.size, added.sum = target.size, target.sum
	// containerd applies the link's attributes to the shared file.
	if !added.sameAs(target) {
		return refusef("%q is a hard link that differs from its target", at)
	}
	first, isLink := l.firstPaths[targetPath]
	if !isLink {
		first = targetPath
	}
	l.firstPaths[at] = first
	l.links[first] = append(l.links[first], at)
	l.listSize += 2 * len(at)
	l.totals.Weight -= Weight(added.size) // The node writes the content once.
	return nil
}

// markLinks puts all names of a file in the attributes of each, so that a change to one shows in all.
func (l *lister) markLinks() {
	for first, others := range l.links {
		paths := slices.Sorted(slices.Values(append(others, first)))
		described := (*l.slot(first)).attributes.Value()
		described.Links = strings.Join(paths, linkSeparator)
		linked := unique.Make(described)
		for _, at := range paths {
			slot := l.slot(at)
			marked := **slot // The entry itself may be shared with the earlier layer.
			marked.attributes = linked
			*slot = &marked
		}
	}
}
