package layertest

import (
	"archive/tar"
	"bytes"
	"path"
	"slices"
	"time"
)

// style is how one builder writes its tars.
type style struct {
	prefix     string
	isReversed bool // The entries of a folder come in descending order.
}

func (d *drawer) style() style {
	return style{prefix: pick(d, "", "", "./", "/"), isReversed: d.oneIn(4)}
}

type packer struct {
	*tar.Writer
	style
	lastFile *tar.Header
}

func (d *drawer) pack(root *node, chosen style) []byte {
	var packed bytes.Buffer
	p := &packer{Writer: tar.NewWriter(&packed), style: chosen}
	if p.prefix != "" {
		p.write(root.header, "", "")
	}
	p.addChildren(root, "")
	if d.Ballast != nil {
		p.write(tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, ModTime: time.Unix(1, 0)}, "ballast", string(d.Ballast))
	}
	must(p.Close())
	return packed.Bytes()
}

func (p *packer) addChildren(folder *node, at string) {
	ordered := folder.childNames()
	if p.isReversed {
		slices.Reverse(ordered)
	}
	for _, name := range ordered {
		child := folder.children[name]
		if child.isWhiteout || child.quirk == afterItsWhiteout {
			p.mark(at, ".wh."+name)
		}
		if child.isWhiteout {
			continue
		}
		p.add(child, path.Join(at, name))
		if child.quirk == repeated {
			p.write(child.header, path.Join(at, name), "again")
		}
	}
}

func (p *packer) add(added *node, at string) {
	isFile := added.header.Typeflag == tar.TypeReg
	switch {
	case added.children != nil:
		p.addFolder(added, at)
	case isFile && added.isLink && p.lastFile != nil:
		link := *p.lastFile
		link.Typeflag, link.Linkname = tar.TypeLink, p.lastFile.Name
		p.write(link, at, "")
	case isFile:
		p.lastFile = p.write(added.header, at, added.content)
	default:
		p.write(added.header, at, "")
	}
}

func (p *packer) addFolder(folder *node, at string) {
	const opaqueMark = ".wh..wh..opq"
	if folder.quirk != leftOut {
		p.write(folder.header, at+"/", "")
	}
	if folder.isOpaque {
		p.mark(at, opaqueMark)
	}
	p.addChildren(folder, at)
	if folder.quirk == markedLate {
		p.mark(at, opaqueMark)
	}
}

func (p *packer) mark(folder, name string) {
	p.write(tar.Header{Typeflag: tar.TypeReg}, path.Join(folder, name), "")
}

func (p *packer) write(header tar.Header, at, content string) *tar.Header {
	if header.Typeflag != tar.TypeReg {
		content = ""
	}
	header.Name, header.Size, header.Format = p.prefix+at, int64(len(content)), tar.FormatPAX
	must(p.WriteHeader(&header))
	_, err := p.Write([]byte(content))
	must(err)
	return &header
}

// must is for writes to memory, which fail only if this package has drawn a header that tar cannot hold.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
