package layertar

import (
	"archive/tar"
	"math"
	"net/url"
	"path"
	"strings"
	"time"
	"unique"
)

// This file turns tar headers into entries and back. It follows pkg/archive of containerd in what a header means.

// pathIn returns a header's name relative to the root, which is "." itself.
func pathIn(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// latestTime is the last that containerd keeps on a 32-bit node.
var latestTime = time.Unix(math.MaxInt32, 0)

// entryOf leaves out the sum, and treats a hard link as a regular file with no content.
// Access times and the names of owners are dropped, since neither lasts in a container.
func entryOf(header *tar.Header, at string) (*entry, error) {
	described := attributes{Type: header.Typeflag, Mode: header.Mode & 0o7777, UID: header.Uid, GID: header.Gid}
	made := &entry{name: strings.Clone(path.Base(at)), modified: header.ModTime.UnixNano()}
	switch header.Typeflag {
	case tar.TypeReg:
		made.size = header.Size
	case tar.TypeLink:
		described.Type = tar.TypeReg
	case tar.TypeDir:
		made.folder = &folder{}
	case tar.TypeSymlink:
		described.Target = header.Linkname
	case tar.TypeChar, tar.TypeBlock:
		described.Major, described.Minor = header.Devmajor, header.Devminor
	case tar.TypeFifo:
	default:
		return nil, refusef("%q has the unusual type %q", at, header.Typeflag)
	}
	if described.Type == tar.TypeChar && described.Major == 0 && described.Minor == 0 {
		return nil, refusef("%q is a device that overlayfs takes for a whiteout", at)
	}
	if header.ModTime.Unix() < 0 || header.ModTime.After(latestTime) {
		return nil, refusef("%q has a time that not every node can store", at)
	}
	var err error
	described.Xattrs, err = xattrsOf(header, at)
	made.attributes = unique.Make(described)
	return made, err
}

func xattrsOf(header *tar.Header, at string) (string, error) {
	xattrs := url.Values{}
	for record, value := range header.PAXRecords {
		name, isXattr := strings.CutPrefix(record, xattrPrefix)
		if !isXattr {
			continue
		}
		if name == "system.posix_acl_default" || strings.Contains(name, "overlay") {
			return "", refusef("%q has the extended attribute %s, which affects other files", at, name)
		}
		xattrs.Set(name, value)
	}
	return xattrs.Encode(), nil
}

// whiteoutOf returns the whiteout that has this file name in a layer.
func whiteoutOf(at string) (*entry, error) {
	name := strings.TrimPrefix(path.Base(at), WhiteoutPrefix)
	if name == "" || name == "." || name == ".." || strings.HasPrefix(name, WhiteoutPrefix) {
		return nil, refusef("%q is an unusual whiteout", at)
	}
	return &entry{name: strings.Clone(name), attributes: unique.Make(attributes{Type: typeWhiteout})}, nil
}

// header describes an entry that is not a whiteout.
func (e *entry) header(at string) (*tar.Header, error) {
	described := e.attributes.Value()
	xattrs, err := url.ParseQuery(described.Xattrs)
	if err != nil {
		return nil, err
	}
	header := &tar.Header{
		Format:     tar.FormatPAX, // Only PAX keeps the fractions of a second.
		Name:       at,
		Typeflag:   described.Type,
		Mode:       described.Mode,
		Uid:        described.UID,
		Gid:        described.GID,
		Linkname:   described.Target,
		Devmajor:   described.Major,
		Devminor:   described.Minor,
		ModTime:    time.Unix(0, e.modified),
		Size:       e.size,
		PAXRecords: map[string]string{},
	}
	for name := range xattrs {
		header.PAXRecords[xattrPrefix+name] = xattrs.Get(name)
	}
	if e.isFolder() {
		header.Name += "/"
	}
	return header, nil
}
