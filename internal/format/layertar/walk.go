package layertar

import (
	"archive/tar"
	"errors"
	"io"
	"path"
	"strings"
)

// WhiteoutPrefix starts the name of an entry that removes a path of the lower layers.
const WhiteoutPrefix = ".wh."

// Visit takes one entry of a layer. The content can be read only until it returns.
type Visit func(header *tar.Header, content io.Reader) error

// Walk visits each entry of a layer, and then checks the layer against its diff ID.
// Unlike List, it keeps nothing in memory and accepts any entry.
func Walk(blob Blob, visit Visit) error { return readLayer(blob, aheadInList, visit) }

// WalkPlain visits each entry of a layer that is not compressed, and checks nothing.
func WalkPlain(layer io.Reader, visit Visit) error {
	archive := tar.NewReader(layer)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}

// Whiteout returns the header that removes a path of the lower layers.
func Whiteout(name string) *tar.Header {
	return &tar.Header{Name: path.Join(path.Dir(name), WhiteoutPrefix+path.Base(name))}
}

// HasXattrs reports whether an entry has extended attributes.
func HasXattrs(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, xattrPrefix) {
			return true
		}
	}
	return false
}
