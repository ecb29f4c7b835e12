package ociarchive

import (
	"archive/tar"
	"io"
)

const (
	blockSize = 512
	// headerSize holds for a file of any size in the GNU format.
	headerSize  = blockSize
	trailerSize = 2 * blockSize
)

// tarWriter writes each path once, and nothing after its first failure.
type tarWriter struct {
	tar     *tar.Writer // If it is nil, the files are only measured.
	size    int64
	written map[string]bool
	err     error
}

func newTarWriter(to io.Writer) *tarWriter {
	return &tarWriter{tar: tar.NewWriter(to), written: map[string]bool{}}
}

func newTarMeasurer() *tarWriter { return &tarWriter{written: map[string]bool{}} }

func (w *tarWriter) addStream(name string, size int64, content func(io.Writer) error) {
	if w.err != nil || w.written[name] {
		return
	}
	w.written[name] = true
	blocks := (size + blockSize - 1) / blockSize
	w.size += headerSize + blocks*blockSize
	if w.tar == nil {
		return
	}
	header := &tar.Header{Name: name, Size: size, Mode: 0o444, Typeflag: tar.TypeReg, Format: tar.FormatGNU}
	w.err = w.tar.WriteHeader(header)
	if w.err != nil {
		return
	}
	w.err = content(w.tar)
}

func (w *tarWriter) addBytes(name string, data []byte) {
	w.addStream(name, int64(len(data)), func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	})
}
