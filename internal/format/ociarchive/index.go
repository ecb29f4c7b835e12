package ociarchive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

const (
	// MaxEntries is far above the few hundred that an archive of many large images has.
	MaxEntries  = 100_000
	maxNameSize = 1024
	maxLinkHops = 16
)

// Tar gives random access to the files of a tar archive. Entry names are only
// ever keys of a map, so none can become a path on this machine.
type Tar struct {
	data  *io.SectionReader
	files map[string]extent
	links map[string]string
}

type extent struct{ offset, size int64 }

// ErrTruncated means that the archive ends in the middle of an entry.
var ErrTruncated = errors.New("it is truncated")

// Index reads every header of an archive, and none of the contents.
func Index(data *io.SectionReader) (*Tar, error) {
	archive := &Tar{data: data, files: map[string]extent{}, links: map[string]string{}}
	reader := tar.NewReader(data)
	for count := 0; ; count++ {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return archive, nil
		case err != nil && count == 0:
			return nil, errors.New("it is not a tar archive")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, ErrTruncated
		case err != nil:
			return nil, fmt.Errorf("it is damaged after %d entries: %w", count, err)
		case count == MaxEntries:
			return nil, fmt.Errorf("it has more than %d entries", MaxEntries)
		case len(header.Name) > maxNameSize || len(header.Linkname) > maxNameSize:
			return nil, fmt.Errorf("it has an entry whose name is longer than %d bytes", maxNameSize)
		}
		offset, err := data.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		archive.add(header, offset)
	}
}

func (t *Tar) add(header *tar.Header, offset int64) {
	name := clean(header.Name)
	delete(t.files, name) // As when extracting, the later entry wins.
	delete(t.links, name)
	switch header.Typeflag {
	case tar.TypeReg:
		t.files[name] = extent{offset, header.Size}
	case tar.TypeLink:
		t.links[name] = clean(header.Linkname)
	case tar.TypeSymlink:
		t.links[name] = clean(path.Join(path.Dir(name), header.Linkname))
	}
}

func clean(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }

// Open returns a file's contents, following links within the archive, or fs.ErrNotExist.
func (t *Tar) Open(name string) (*io.SectionReader, error) {
	target := clean(name)
	for range maxLinkHops {
		if file, ok := t.files[target]; ok {
			return io.NewSectionReader(t.data, file.offset, file.size), nil
		}
		next, ok := t.links[target]
		if !ok {
			break
		}
		target = next
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}
