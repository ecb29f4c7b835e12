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

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/spool"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/format/wasm"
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
	data := io.NewSectionReader(opened, 0, info.Size())
	isRegular := info.Mode().IsRegular()
	switch {
	case info.IsDir():
		images, err = s.fromFolder(ctx, path)
	case isRegular && (filepath.Ext(path) == ".wasm" || isWasmBinary(io.NewSectionReader(data, 0, info.Size()))):
		return fromModuleFile(path, data)
	case isRegular && ociarchive.Sniff(data) == ociarchive.Uncompressed:
		images, err = fromTar(ctx, data)
	default:
		images, err = s.fromStream(ctx, opened)
	}
	return images, unreadable(ctx, path, err)
}

// stdinName is what messages call the source "-".
const stdinName = "standard input"

func (s *Set) fromStdin(ctx context.Context) ([]found, error) {
	if s.options.Stdin == nil {
		return nil, problem.Usage.Errorf(
			"there is no standard input to read; pipe an archive in, as in `docker save IMAGE | devload load -`")
	}
	images, err := s.fromStream(ctx, s.options.Stdin)
	return images, unreadable(ctx, stdinName, err)
}

// unreadable adds the source and a fix to a failure to read an archive. It returns nil for nil.
func unreadable(ctx context.Context, source string, err error) error {
	_, hasOwnFix := errors.AsType[foreignError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case hasOwnFix:
		return problem.BadArchive.Errorf("cannot load %s: %w", source, err)
	case errors.Is(err, spool.ErrDisk), problem.CodeOf(err) != problem.Failed:
		return fmt.Errorf("read %s: %w", source, err)
	}
	return problem.BadArchive.Errorf("cannot load %s: %w; save the image again", source, err)
}

func isWasmBinary(start io.Reader) bool {
	_, err := wasm.KindOf(start)
	return err == nil
}

func fromTar(ctx context.Context, data *io.SectionReader) ([]found, error) {
	if data.Size() == 0 {
		return nil, errors.New("it is empty")
	}
	if err := checkTarStart(firstBlock(io.NewSectionReader(data, 0, data.Size()))); err != nil {
		return nil, err
	}
	archive, err := ociarchive.Index(data)
	if err != nil {
		return nil, err
	}
	files := layout(func(name string) (file, error) {
		section, err := archive.Open(name)
		return file{SectionReader: section, Closer: io.NopCloser(nil)}, err
	})
	return files.images(ctx, files)
}

// fromStream copies a pipe or a compressed archive to a temporary file, since an archive is read out of order.
func (s *Set) fromStream(ctx context.Context, stream io.Reader) ([]found, error) {
	data, err := s.spooled(func(to io.Writer) error {
		// A read of a pipe or a terminal cannot be cancelled, so it runs in a goroutine that nobody waits for.
		reader, writer := io.Pipe()
		defer reader.Close()
		stopWatching := context.AfterFunc(ctx, func() { _ = writer.CloseWithError(context.Cause(ctx)) })
		defer stopWatching()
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
	plain, err := ociarchive.Decompress(stream)
	if err != nil {
		return err
	}
	defer plain.Close()
	// An archive has no limit on its size, so its start is checked before a stream can fill the disk.
	var first bytes.Buffer
	if _, err := io.CopyN(&first, plain, tarBlock); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := checkTarStart(first.Bytes()); err != nil {
		return err
	}
	_, err = io.Copy(to, io.MultiReader(&first, plain))
	return err
}

const tarBlock = 512

// checkTarStart fails if a file's first block is not a tar header. The error says what the file is instead.
func checkTarStart(start []byte) error {
	if len(start) == 0 || hasTarMagic(start) {
		return nil
	}
	// The oldest form of tar has no magic, only a checksum.
	_, err := tar.NewReader(bytes.NewReader(start)).Next()
	if err != nil {
		return identify(start)
	}
	return nil
}

func hasTarMagic(start []byte) bool {
	const magic, offset = "ustar", 257
	return len(start) > offset && bytes.HasPrefix(start[offset:], []byte(magic))
}

// spooled keeps what write produces in a temporary file, until the set is closed.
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
