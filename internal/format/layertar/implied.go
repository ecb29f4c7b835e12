package layertar

import (
	"archive/tar"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A later layer may have a file but no entry for its folder, as `tar c some/file` writes. For overlayfs, containerd
// then searches the snapshots below one by one, from the top, and copies the owner and mode of the first match.
// It does not merge them first: it sees what a higher layer hides, follows a link only within that link's own snapshot,
// and fails at a file that lies on the way. So a delta with the right tree may still give a later layer another one.
// This file runs that search for every path, both with the delta and with the whole layers.

// checkImpliedFolders gives a Refusal if the search could end differently after the delta.
func checkImpliedFolders(from, to []*Layer, changes *Changes) error {
	var start search
	for _, layer := range slices.Concat(to, from, []*Layer{changes.asLayer()}) {
		start = append(start, place{root: layer.root, found: layer.root, path: "/"})
	}
	return start.checkBelow(".", map[string]bool{})
}

// asLayer returns the list that the delta itself would have.
func (c *Changes) asLayer() *Layer {
	root := newRoot()
	folders := map[string]*folder{".": root.folder}
	for _, each := range c.list {
		added := *each.entry
		if added.isFolder() {
			added.folder = &folder{}
			folders[each.path] = added.folder
		}
		parent := folders[path.Dir(each.path)]
		parent.entries = append(parent.entries, &added)
	}
	return &Layer{root: root}
}

// search has the place of one path in each snapshot: the whole layers, as many earlier ones, and then the delta.
type search []place

func (s search) whole() []place     { return s[:len(s)/2] }
func (s search) withDelta() []place { return s[len(s)/2:] }

// checkBelow compares the paths below a folder. seen has the searches that a link has led to, since links may loop.
func (s search) checkBelow(at string, seen map[string]bool) error {
	for _, name := range s.namesToTry() {
		next, tookLink := s.enter(name)
		childPath := path.Join(at, name)
		if outcomeOf(next.whole()) != outcomeOf(next.withDelta()) {
			return refusef("a later layer with no entries for its folders could be unpacked differently in %q",
				path.Clean(strings.TrimSuffix(childPath, anyOtherName)))
		}
		if name == anyOtherName {
			continue
		}
		if tookLink {
			key := next.key()
			if seen[key] {
				continue
			}
			seen[key] = true
		}
		if err := next.checkBelow(childPath, seen); err != nil {
			return err
		}
	}
	return nil
}

// anyOtherName stands for the names that no snapshot has in a folder.
const anyOtherName = "\x00"

// namesToTry leaves out the plain files that a layer has in both builds, which are most of its entries.
func (s search) namesToTry() []string {
	names := []string{anyOtherName}
	endsSearch := func(e *entry) bool { return e != nil && !e.isFolder() && e.fileType() != tar.TypeSymlink }
	for i, whole := range s.whole() {
		for old, wanted := range pairs(s.withDelta()[i].entries(), whole.entries()) {
			if !endsSearch(old) || !endsSearch(wanted) {
				names = append(names, nameOfPair(old, wanted))
			}
		}
	}
	for _, each := range s[len(s)-1].entries() {
		names = append(names, each.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s search) enter(name string) (next search, tookLink bool) {
	next = make(search, len(s))
	for i, each := range s {
		linksLeft := mostLinks
		next[i] = each.enter(name, &linksLeft)
		tookLink = tookLink || linksLeft < mostLinks
	}
	return next, tookLink
}

func (s search) key() string {
	var key strings.Builder
	for _, each := range s {
		fmt.Fprintf(&key, "%p %t %q ", each.found, each.fails, each.path)
	}
	return key.String()
}

// place is where a path leads in one snapshot.
type place struct {
	root  *entry
	found *entry // Nil if there is nothing.
	path  string // Where found is, with no link on the way.
	fails bool   // Links loop, or found is a file that lies on the way.
}

// mostLinks is the number of links after which containerd gives up.
const mostLinks = 255

func (p place) entries() []*entry {
	if !p.found.isFolder() {
		return nil
	}
	return p.found.folder.entries
}

func (p place) enter(name string, linksLeft *int) place {
	child := p.found.child(name)
	switch {
	case p.fails || p.found != nil && !p.found.isFolder():
		return place{found: p.found, fails: true}
	case child == nil:
		return place{}
	case child.fileType() != tar.TypeSymlink:
		return place{root: p.root, found: child, path: path.Join(p.path, name)}
	case *linksLeft == 0:
		return place{fails: true}
	}
	*linksLeft--
	target := child.attributes.Value().Target
	if !path.IsAbs(target) {
		target = path.Join(p.path, target)
	}
	reached := place{root: p.root, found: p.root, path: "/"}
	for part := range strings.FieldsFuncSeq(path.Clean(target), func(r rune) bool { return r == '/' }) {
		reached = reached.enter(part, linksLeft)
	}
	return reached
}

// outcome is how a search ends. The zero value means that it goes on in the lower layers, which both builds share.
type outcome struct {
	fails, isFound bool
	folder         attributes // Zero if what was found is not a folder.
	// whiteoutIn counts the layers up to the one whose whiteout was found. A whiteout is not like any other file,
	// since the snapshot of an image's bottom layer has none.
	whiteoutIn int
}

func outcomeOf(bottomFirst []place) outcome {
	for i, each := range slices.Backward(bottomFirst) {
		ended := outcome{fails: each.fails, isFound: each.found != nil}
		switch {
		case each.found.isFolder():
			ended.folder = each.found.attributes.Value()
		case each.found.isWhiteout():
			ended.whiteoutIn = i + 1
		}
		if ended != (outcome{}) {
			return ended
		}
	}
	return outcome{}
}
