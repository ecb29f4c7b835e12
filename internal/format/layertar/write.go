package layertar

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/spool"
)

// Delta is a gzipped layer in a temporary file.
type Delta struct {
	Digest digest.Digest
	DiffID digest.Digest
	Files  int // As in Changes.
	file   *spool.File
}

// Size returns the size of the gzipped layer.
func (p *Delta) Size() int64 { return p.file.Reader().Size() }

// Copy writes the gzipped layer. Several goroutines may call it at once.
func (p *Delta) Copy(to io.Writer) error {
	_, err := io.Copy(to, p.file.Reader())
	return err
}

// Close frees the temporary file.
func (p *Delta) Close() {
	_ = p.file.Close() // Nothing in it is needed any more.
}

// Write makes the delta of changes whose content is in the stash.
func Write(changes *Changes, stash *Stash) (*Delta, error) {
	file, err := spool.New()
	if err != nil {
		return nil, err
	}
	written := &Delta{Files: changes.Files, file: file}
	if err := written.fill(changes, stash); err != nil {
		written.Close()
		return nil, err
	}
	return written, nil
}

func (p *Delta) fill(changes *Changes, stash *Stash) error {
	packed, plain := digest.SHA256.Digester(), digest.SHA256.Digester()
	buffered := bufio.NewWriter(io.MultiWriter(p.file, packed.Hash()))
	compressor := gzip.NewWriter(buffered)
	archive := &deltaWriter{
		Writer:    tar.NewWriter(io.MultiWriter(compressor, plain.Hash())),
		stash:     stash,
		firstLink: map[string]string{},
	}
	for _, each := range changes.list {
		if err := archive.add(each); err != nil {
			return err
		}
	}
	for _, finish := range []func() error{archive.Close, compressor.Close, buffered.Flush} {
		if err := finish(); err != nil {
			return err
		}
	}
	p.Digest, p.DiffID = packed.Digest(), plain.Digest()
	return nil
}

type deltaWriter struct {
	*tar.Writer
	stash *Stash
	// firstLink has the path under which a file with hard links was written, by its attributes.Links.
	firstLink map[string]string
}

func (w *deltaWriter) add(next change) error {
	header, err := next.entry.header(next.path)
	if err != nil {
		return err
	}
	links := next.entry.attributes.Value().Links
	first, isWritten := w.firstLink[links]
	switch {
	case isWritten:
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
	case w.stash.lacks(next.entry):
		return fmt.Errorf("the content of %q could not be read again", next.path)
	case links != "":
		w.firstLink[links] = next.path
	}
	if err := w.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	_, err = io.Copy(w, w.stash.open(next.entry))
	return err
}
