package layertest

import (
	"archive/tar"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// node is an entry of a layer.
type node struct {
	header   tar.Header // It has no name and no size.
	content  string
	children map[string]*node // Nil unless it is a folder.

	isWhiteout bool
	isOpaque   bool
	// isLink makes it a hard link to the file that the layer had last, if there is one.
	isLink bool
	quirk  quirk
}

// quirk is something that builders seldom write, and that snapshotters may interpret in different ways.
type quirk int

const (
	noQuirk quirk = iota
	leftOut       // A folder has no entry of its own.
	repeated
	markedLate // A folder's opaque mark comes after its entries.
	afterItsWhiteout
	quirkCount
)

// The names are few, so that layers often meet at a path.
var names = []string{"a", "b", "c", "ä " + strings.Repeat("long", 30)}

const (
	deepest = 3
	// netRaw is the file capability that ping has.
	netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

func (d *drawer) node(depth int) *node {
	drawn := &node{}
	switch chance := d.IntN(100); {
	case chance < 40 && depth < deepest:
		return d.folder(depth)
	case chance < 70:
		drawn.header.Typeflag = tar.TypeReg
		drawn.content = d.content()
		drawn.isLink = d.oneIn(6)
	case chance < 85:
		return &node{isWhiteout: true}
	case chance < 96:
		drawn.header.Typeflag = tar.TypeSymlink
		drawn.header.Linkname = d.target()
	case chance < 99 || !d.Privileged:
		drawn.header.Typeflag = tar.TypeFifo
	default:
		drawn.header.Typeflag = tar.TypeChar
		drawn.header.Devmajor, drawn.header.Devminor = 1, pick[int64](d, 3, 5)
	}
	d.drawAttributes(drawn)
	return drawn
}

func (d *drawer) folder(depth int) *node {
	drawn := &node{header: tar.Header{Typeflag: tar.TypeDir}, children: map[string]*node{}}
	drawn.isOpaque = depth > 0 && d.oneIn(6)
	d.drawAttributes(drawn)
	for _, name := range names {
		if d.IntN(deepest+2) > depth {
			drawn.children[name] = d.node(depth + 1)
		}
	}
	return drawn
}

func (d *drawer) target() string { return pick(d, "a", "b", "/c", "../a/b") }

// content often has the same length as other content, since a file that keeps its size and time is the hardest change
// to detect.
func (d *drawer) content() string {
	return pick(d, "", "one", "two", "six", strings.Repeat("a longer one\n", 100))
}

// attributeCount is the number of cases in drawAttribute.
const attributeCount = 5

func (d *drawer) drawAttributes(of *node) {
	for attribute := range attributeCount {
		d.drawAttribute(of, attribute)
	}
	if d.oneIn(300) {
		of.quirk = quirk(d.IntN(int(quirkCount)))
	}
}

func (d *drawer) drawAttribute(of *node, attribute int) {
	switch attribute {
	case 0:
		of.header.Mode = pick[int64](d, 0o755, 0o700, 0o2775, 0o1777, 0o4711)
		if d.Privileged && d.oneIn(4) {
			of.header.Mode = pick[int64](d, 0, 0o444, 0o644)
		}
	case 1:
		of.header.Uid = pick(d, 0, 0, 1000)
	case 2:
		of.header.Gid = pick(d, 0, 0, 3_000_000)
	case 3:
		of.header.ModTime = time.Unix(pick[int64](d, 0, 1_700_000_000), pick[int64](d, 0, 0, 1, 500_000_000))
	default:
		of.header.PAXRecords = d.xattrs(of.header.Typeflag)
	}
}

func (d *drawer) xattrs(typeflag byte) map[string]string {
	records := map[string]string{}
	isFile := typeflag == tar.TypeReg
	if isFile && d.oneIn(4) || typeflag == tar.TypeDir && d.oneIn(20) {
		records["SCHILY.xattr.user."+pick(d, "one", "two")] = pick(d, "x", "a=b&c\x00")
	}
	if isFile && d.Privileged && d.oneIn(10) {
		records["SCHILY.xattr.security.capability"] = netRaw
	}
	return records
}

// edit makes one change somewhere below a folder.
func (d *drawer) edit(folder *node, at string, depth int) {
	name := pick(d, names...)
	at = path.Join(at, name)
	edited := folder.children[name]
	if edited != nil && edited.children != nil && !d.oneIn(3) {
		d.edit(edited, at, depth+1)
		return
	}
	d.edited = append(d.edited, at)
	mayRemove := !d.onlyAdds
	switch chance := d.IntN(100); {
	case edited == nil || mayRemove && chance < 25:
		folder.children[name] = d.node(depth + 1)
		if d.onlyAdds {
			folder.children[name].dropRemovals()
		}
	case mayRemove && (chance < 50 || edited.isWhiteout):
		delete(folder.children, name)
	case edited.header.Typeflag == tar.TypeSymlink && d.oneIn(2):
		edited.header.Linkname = d.target()
	case chance < 75:
		d.drawAttribute(edited, d.IntN(attributeCount))
	case mayRemove && edited.children != nil:
		edited.isOpaque = !edited.isOpaque
	case chance < 92:
		edited.content = d.content()
	default:
		edited.isLink = !edited.isLink
	}
}

// dropRemovals turns each whiteout into an empty file, and each opaque folder into a plain one.
func (n *node) dropRemovals() {
	if n.isWhiteout {
		n.header = tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, ModTime: time.Unix(1, 0)}
	}
	n.isWhiteout, n.isOpaque = false, false
	for _, child := range n.children {
		child.dropRemovals()
	}
}

func (n *node) childNames() []string { return slices.Sorted(maps.Keys(n.children)) }
