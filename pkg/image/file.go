package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/devload/devload/internal/ociarchive"
	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/spool"
	"github.com/devload/devload/internal/wasm"
)

// fromPath opens an archive or a layout folder.
func (s *Set) fromPath(ctx context.Context, path string) ([]found, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, problem.ImageNotFound.Errorf("%w; check the path and its permissions", err)
	}
	s.onClose(opened)
	info, err := opened.Stat()
	if err != nil {
		return nil, err
	}
	var images []found
	switch data := io.NewSectionReader(opened, 0, info.Size()); {
	case info.IsDir():
		images, err = s.fromFolder(ctx, path)
	case info.Mode().IsRegular() && (filepath.Ext(path) == ".wasm" || isWasmBinary(io.NewSectionReader(data, 0, info.Size()))):
		return fromModuleFile(path, data)
	case info.Mode().IsRegular() && sniff(io.NewSectionReader(data, 0, magicLength)) == uncompressed:
		images, err = fromTar(ctx, data)
	default:
		images, err = s.fromStream(ctx, opened)
	}
	return images, unreadable(ctx, path, err)
}

func unreadable(ctx context.Context, source string, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, spool.ErrDisk), problem.CodeOf(err) != problem.Failed:
		return fmt.Errorf("read %s: %w", source, err)
	}
	return problem.BadArchive.Errorf("cannot load %s: %w; save the image again", source, err)
}

func isWasmBinary(start io.Reader) bool {
	_, err := wasm.KindOf(start)
	return err == nil
}

func (s *Set) fromFolder(ctx context.Context, path string) ([]found, error) {
	files, err := s.openFolder(path)
	if err != nil {
		return nil, err
	}
	return files.images(ctx)
}

// openFolder reads through os.Root, so that no path or link in the layout leads out of it.
func (s *Set) openFolder(path string) (layout, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	s.onClose(root)
	return func(name string) (file, error) {
		name = filepath.FromSlash(name)
		info, err := root.Stat(name)
		if err != nil {
			return file{}, err
		}
		if !info.Mode().IsRegular() {
			return file{}, fmt.Errorf("%s is not a regular file", name)
		}
		opened, err := root.Open(name)
		return file{io.NewSectionReader(opened, 0, info.Size()), opened}, err
	}, nil
}

func fromTar(ctx context.Context, data *io.SectionReader) ([]found, error) {
	if data.Size() == 0 {
		return nil, errors.New("it is empty")
	}
	archive, err := ociarchive.Index(data)
	if err != nil {
		return nil, err
	}
	return layout(func(name string) (file, error) {
		section, err := archive.Open(name)
		return file{section, io.NopCloser(nil)}, err
	}).images(ctx)
}

// fromStream spools what can be read only once, or only from its start.
func (s *Set) fromStream(ctx context.Context, stream io.Reader) ([]found, error) {
	data, err := s.spooled(func(to io.Writer) error {
		// A read of a pipe or a terminal cannot be cancelled, only left behind.
		reader, writer := io.Pipe()
		defer reader.Close()
		defer context.AfterFunc(ctx, func() { _ = writer.CloseWithError(context.Cause(ctx)) })()
		go func() { _ = writer.CloseWithError(decompressTo(writer, stream)) }()
		_, err := io.Copy(to, reader)
		return err
	})
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = ociarchive.ErrTruncated
	}
	if err != nil {
		return nil, err
	}
	return fromTar(ctx, data)
}

func decompressTo(to io.Writer, stream io.Reader) error {
	buffered := bufio.NewReaderSize(stream, 1<<20)
	start, _ := buffered.Peek(magicLength) // A failure shows again below.
	plain, err := compressionOf(start).decompress(buffered)
	if err != nil {
		return err
	}
	defer plain.Close()
	// An archive has no limit on its size, but a stream that is none must not fill the disk.
	var first bytes.Buffer
	if _, err := io.CopyN(&first, plain, tarBlock); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if _, err := tar.NewReader(bytes.NewReader(first.Bytes())).Next(); first.Len() == tarBlock && (errors.Is(err, tar.ErrHeader) || errors.Is(err, io.EOF)) {
		return errors.New("it is not a tar archive")
	}
	_, err = io.Copy(to, io.MultiReader(&first, plain))
	return err
}

const tarBlock = 512

func (s *Set) spooled(write func(io.Writer) error) (*io.SectionReader, error) {
	held, err := spool.New()
	if err != nil {
		return nil, err
	}
	s.onClose(held)
	buffered := bufio.NewWriterSize(held, 256<<10)
	if err := write(buffered); err != nil {
		return nil, err
	}
	if err := buffered.Flush(); err != nil {
		return nil, err
	}
	return held.Reader(), nil
}

// isImagePath tells a source that is a file from one that is a name. A file or
// folder that merely shares an image's name does not shadow the image.
func isImagePath(source string) bool {
	_, nameErr := ParseName(source)
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return looksLikePath(source)
	case nameErr != nil || looksLikePath(source):
		return true
	case info.IsDir():
		_, err := os.Stat(filepath.Join(source, "oci-layout"))
		return err == nil
	}
	return !info.Mode().IsRegular() || startsLikeArchive(source)
}

func looksLikePath(source string) bool {
	switch filepath.Ext(source) {
	case ".tar", ".tgz", ".gz", ".zst", ".wasm":
		return true
	}
	return filepath.IsAbs(source) || source != "" && source[0] == '.'
}

func startsLikeArchive(path string) bool {
	opened, err := os.Open(path)
	if err != nil {
		return false
	}
	defer opened.Close()
	const tarMagic, tarMagicOffset = "ustar", 257
	start := make([]byte, tarMagicOffset+len(tarMagic))
	_, _ = io.ReadFull(opened, start) // What is missing stays zero.
	return compressionOf(start) != uncompressed || string(start[tarMagicOffset:]) == tarMagic
}
