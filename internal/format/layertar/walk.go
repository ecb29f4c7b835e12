package layertar

import (
	"archive/tar"
	"errors"
	"io"
	"path"
	"strings"
)

// WhiteoutPrefix starts the name of an entry that removes a path of the lower layers.
const WhiteoutPrefix = whiteoutPrefix

// Walk visits each entry of a layer, and then checks the layer against its diff ID.
// Unlike List, it keeps nothing in memory and accepts any entry.
func Walk(blob Blob, visit func(header *tar.Header, content io.Reader) error) error {
	return readLayer(blob, aheadInList, func(stream io.Reader) error {
		archive := tar.NewReader(stream)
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
	})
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
