package layertar

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"io"

	"github.com/devload/devload/internal/base/spool"
	"github.com/devload/devload/internal/format/ociarchive"
)

// Stash holds the content of files by its sum, in a temporary file. The zero value is empty.
type Stash struct {
	file     *spool.File
	contents map[sum]span
}

type span struct{ start, size int64 }

// Close frees the temporary file.
func (s *Stash) Close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is needed any more.
	}
}

func (s *Stash) add(content io.Reader) (_ sum, err error) {
	if s.file == nil {
		s.file, err = spool.New()
		if err != nil {
			return sum{}, err
		}
		s.contents = map[sum]span{}
	}
	start := s.file.Reader().Size()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(s.file, hash), content)
	if err != nil {
		return sum{}, err
	}
	added := sum(hash.Sum(nil))
	s.contents[added] = span{start, size}
	return added, nil
}

func (s *Stash) lacks(file *entry) bool {
	_, has := s.contents[file.sum]
	return file.size > 0 && !has
}

func (s *Stash) open(file *entry) io.Reader {
	held := s.contents[file.sum]
	return io.NewSectionReader(s.file.Reader(), held.start, held.size)
}

// Paths is a set of paths in a layer.
type Paths map[string]bool

// Missing returns where a layer has content that the changes need and that the stash lacks.
func (s *Stash) Missing(changes *Changes, in *Layer) Paths {
	needed := map[sum]bool{}
	for _, each := range changes.list {
		if s.lacks(each.entry) {
			needed[each.entry.sum] = true
		}
	}
	paths := Paths{}
	if len(needed) == 0 {
		return paths
	}
	in.root.walk(".", func(at string, each *entry) {
		if needed[each.sum] {
			paths[at] = true
		}
	})
	return paths
}

// Collect stashes the files at these paths of a layer.
// It needs no diff ID, since a damaged file gets a sum that nothing asks for.
func (s *Stash) Collect(packed io.Reader, paths Paths) error {
	plain, err := ociarchive.Decompress(packed)
	if err != nil {
		return err
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	for left := len(paths); left > 0; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !paths[pathIn(header.Name)] {
			continue
		}
		left--
		if _, err := s.add(archive); err != nil {
			return err
		}
	}
	return nil
}
